#include "device/graphs.h"

#include <ATen/DeviceAccelerator.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/ScopeExit.h>

#include <list>
#include <mutex>

#include "device/gpu_control.h"

namespace halftune {
namespace {

thread_local bool capturing = false;
thread_local int pools_held = 0;

// cuBLAS keeps a workspace for each stream that it has met, so a thread that ends hands its stream on.
class StreamLoan {
 public:
  explicit StreamLoan(c10::Device device) : stream(taken(device)) {}
  StreamLoan(const StreamLoan&) = delete;
  StreamLoan& operator=(const StreamLoan&) = delete;
  ~StreamLoan() {
    const std::scoped_lock lock(mutex);
    spare.push_back(stream);
  }

  const c10::Stream stream;

 private:
  static c10::Stream taken(c10::Device device) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(spare, device, &c10::Stream::device);
    // LibTorch hands its streams out in turn. Those of high priority are asked for nowhere else.
    if (found == spare.end())
      return c10::impl::VirtualGuardImpl(device.type())
          .getStreamFromGlobalPool(device, /*isHighPriority=*/true);
    const c10::Stream own = *found;
    spare.erase(found);
    return own;
  }

  static inline std::mutex mutex;
  static inline std::vector<c10::Stream> spare;
};

auto* graph_pool_control(c10::Device device) {
  return gpu_control<decltype(halftune_new_graph_pool)>(device, "halftune_new_graph_pool");
}

}  // namespace

bool Graphs::exist_on(c10::Device device) { return graph_pool_control(device) != nullptr; }

bool Graphs::are_held() { return pools_held > 0; }

Graphs::Graphs(c10::Device device) : device_(device), pool_(graph_pool_control(device)()) {
  use_own_stream(device);
  // The pool cannot take over what the allocator keeps for eager work.
  at::accelerator::emptyCache();
  ++pools_held;
}

Graphs::~Graphs() {
  --pools_held;
  try {
    at::accelerator::getCurrentStream(device_.index()).synchronize();
    pool_.reset();
    at::accelerator::emptyCache();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device fails its next call
  }
}

Replay Graphs::capture(const std::function<void()>& work) {
  pool_->begin_capture();
  capturing = true;
  const auto ending = c10::make_scope_exit([] { capturing = false; });
  try {
    work();
  } catch (const std::exception&) {
    try {
      pool_->end_capture();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure is the cause
    }
    throw;
  }
  return pool_->end_capture();
}

bool is_capturing() { return capturing; }

void use_own_stream(c10::Device device) {
  const c10::impl::VirtualGuardImpl streams(device.type());
  const c10::Stream current = streams.getStream(device);
  if (current != streams.getDefaultStream(device)) return;
  current.synchronize();
  thread_local std::list<StreamLoan> loans;
  streams.exchangeStream(loans.emplace_back(device).stream);
}

}  // namespace halftune
