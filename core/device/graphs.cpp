#include "device/graphs.h"

#include <ATen/DeviceAccelerator.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/ScopeExit.h>

#include "device/gpu_control.h"

namespace halftune {
namespace {

thread_local bool capturing = false;

auto* graph_pool_control(c10::Device device) {
  return gpu_control<decltype(halftune_new_graph_pool)>(device, "halftune_new_graph_pool");
}

}  // namespace

bool Graphs::exist_on(c10::Device device) { return graph_pool_control(device) != nullptr; }

Graphs::Graphs(c10::Device device) : device_(device), pool_(graph_pool_control(device)()) {
  use_own_stream(device);
  // The pool cannot take over what the allocator keeps for eager work.
  at::accelerator::emptyCache();
}

Graphs::~Graphs() {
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
  // LibTorch hands its streams out in turn. Those of high priority are asked for nowhere else.
  streams.exchangeStream(streams.getStreamFromGlobalPool(device, /*isHighPriority=*/true));
}

}  // namespace halftune
