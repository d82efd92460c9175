#include "tests/simulated/gpu/graphs.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>

#include <deque>
#include <iostream>

#include "core/device/cuda/controls.h"
#include "tests/simulated/gpu/cuda_rules.h"
#include "tests/simulated/gpu/dry_run.h"

namespace simulated {
namespace {

Capture* capture_under_way = nullptr;
std::vector<std::weak_ptr<Memory>> captured_results;

// A value as a graph keeps it, with its tensors as places in memory.
class Kept {
 public:
  explicit Kept(const c10::IValue& value)
      : shapes_(with_tensors(value, [&](const at::Tensor& tensor) {
          // A number is passed by value, and a copy reads the host's memory when it runs.
          if (tensor.is_cpu())
            return tensor.dim() == 0 && !is_pinned(tensor.const_data_ptr()) ? copied(tensor) : tensor;
          places_.emplace_back(memory_at(tensor.storage().data()));
          return laid_out_like(tensor, borrowed(tensor.storage(), tensor.storage().data()));
        })) {
    std::erase_if(places_, [](const auto& place) { return place.expired(); });
  }

  const c10::IValue& value() const {
    if (std::ranges::any_of(places_, &std::weak_ptr<Memory>::expired)) {
      std::cerr << "A graph is replayed on memory that has been freed since its capture.\n";
      std::abort();
    }
    return shapes_;
  }

 private:
  static at::Tensor copied(const at::Tensor& number) {
    at::Tensor copy = number.clone();
    copy.unsafeGetTensorImpl()->set_wrapped_number(number.unsafeGetTensorImpl()->is_wrapped_number());
    return copy;
  }
  static c10::Storage borrowed(const c10::Storage& storage, const void* address) {
    return {c10::Storage::use_byte_size_t(), storage.nbytes(), c10::DataPtr(const_cast<void*>(address), gpu)};
  }

  std::vector<std::weak_ptr<Memory>> places_;
  c10::IValue shapes_;
};

struct RecordedOperation {
  void operator()() const {
    Stack stack;
    for (const Kept& argument : arguments) stack.push_back(argument.value());
    call(operation, &stack);
    for (std::size_t place = 0; place < results.size(); ++place) {
      const std::vector<at::Tensor> fresh = tensors_in(stack[place]);
      for (auto source = fresh.begin(); const at::Tensor& target : tensors_in(results[place].value())) {
        const at::Tensor& values = *source++;
        if (target.is_cpu() || stays_blank(target) || target.const_data_ptr() == values.const_data_ptr())
          continue;
        host_view(target).copy_(host_view(values));
      }
    }
  }

  c10::OperatorHandle operation;
  BoxedCall call;
  std::vector<Kept> arguments, results;
};

class Graph final : public Capture {
 public:
  explicit Graph(std::shared_ptr<PoolAccount> pool) : pool_(std::move(pool)) {
    TORCH_CHECK(stream_ != 0, "CUDA graphs must be captured on a non-default stream");
  }

  void run(const c10::OperatorHandle& operation, Stack* stack, BoxedCall call, int launches) override {
    const auto& declared = operation.schema().arguments();
    const Stack arguments = torch::jit::last(*stack, declared.size()).vec();
    for (std::size_t place = 0; place < declared.size(); ++place) {
      if (!is_written(declared[place]) && plain_name(operation) != "_copy_from") continue;
      for (const at::Tensor& tensor : tensors_in(arguments[place])) {
        if (!tensor.is_cpu()) note_use(memory_at(tensor.storage().data()));
      }
    }
    call(operation, stack);
    if (launches == 0) return;
    RecordedOperation record{operation, call};
    for (const c10::IValue& argument : arguments) record.arguments.emplace_back(argument);
    for (const c10::IValue& result : torch::jit::last(*stack, operation.schema().returns().size()))
      record.results.emplace_back(result);
    add(std::move(record), launches);
  }

  void run(const std::function<void()>& kernel) override {
    kernel();
    add(kernel, 1);
  }

  void note_use(const std::shared_ptr<Memory>& memory) override {
    if (!memory || memory->pool == pool_ || is_dry_run() || earlier_.contains(memory)) return;
    earlier_[memory] = std::string(memory->bytes());
  }

  void note_new(const std::shared_ptr<Memory>& memory) override {
    memory->pool = pool_;
    made_.push_back(memory);
    captured_results.emplace_back(memory);
  }

  void note_link(c10::StreamId waiting, c10::StreamId awaited, std::int64_t position) override {
    TORCH_CHECK(position > start_, "CUDA error: dependency created on uncaptured work in another stream");
    if (waiting == stream_ && awaited != stream_ && position >= unjoined_) unjoined_ = 0;
  }

  void end() {
    for (const auto& [memory, bytes] : std::exchange(earlier_, {})) memory->overwrite(bytes);
    TORCH_CHECK(unjoined_ == 0, "CUDA error: capturing stream has unjoined work");
    TORCH_CHECK(!is_broken("capture"), "CUDA error: operation not permitted when stream is capturing");
  }

  void replay() const {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    Ledger::get().note_replay(launches_);
    const Unaccounted within_the_pool;
    for (std::size_t index = 0; index < work_.size(); ++index) {
      if (index != work_.size() / 2 || !is_broken("replay")) work_[index]();
    }
  }

  // An earlier graph of the pool may have used the same memory.
  void lose_results() const {
    for (const auto& memory : made_) {
      if (memory.use_count() > 1) memory->spoil();
    }
  }

 private:
  void add(std::function<void()> work, int launches) {
    work_.push_back(std::move(work));
    launches_ += launches;
    if (at::accelerator::getCurrentStream(0).id() != stream_) unjoined_ = Ledger::get().mark();
  }

  std::shared_ptr<PoolAccount> pool_;
  c10::StreamId stream_ = at::accelerator::getCurrentStream(0).id();
  std::int64_t start_ = Ledger::get().mark();
  std::int64_t unjoined_ =
      0;  // the position of the latest work on another stream that this has not waited for
  std::vector<std::function<void()>> work_;
  std::int64_t launches_ = 0;
  std::vector<std::shared_ptr<Memory>> made_;
  std::map<std::shared_ptr<Memory>, std::string> earlier_;
};

class SimulatedPool final : public halftune::GraphPool {
 public:
  SimulatedPool() = default;
  SimulatedPool(const SimulatedPool&) = delete;
  ~SimulatedPool() override { Ledger::get().close(*account_); }

  void begin_capture() override { capture_under_way = &graphs_.emplace_back(account_); }

  std::function<void()> end_capture() override {
    capture_under_way = nullptr;
    graphs_.back().end();
    return [this, own = graphs_.size() - 1] {
      spoil_captured_results();
      for (std::size_t later = own + 1; later < graphs_.size(); ++later) graphs_[later].lose_results();
      graphs_[own].replay();
    };
  }

 private:
  std::shared_ptr<PoolAccount> account_ = std::make_shared<PoolAccount>();
  std::deque<Graph> graphs_;
};

}  // namespace

Capture* Capture::current() { return capture_under_way; }

void spoil_captured_results() {
  for (const auto& result : std::exchange(captured_results, {})) {
    if (const auto memory = result.lock()) memory->spoil();
  }
}

}  // namespace simulated

halftune::GraphPool* halftune_new_graph_pool() { return new simulated::SimulatedPool; }
