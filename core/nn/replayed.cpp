#include "nn/replayed.h"

#include <ATen/ATen.h>

#include <iomanip>

#include "base/error.h"
#include "device/out_of_memory.h"
#include "device/transfer.h"
#include "nn/fast_path.h"
#include "nn/tensor_io.h"

namespace halftune {

Replayed::Replayed(std::string what, at::Device device, Work work, std::vector<at::Tensor> state)
    : what_(std::move(what)),
      device_(device),
      work_(std::move(work)),
      state_(std::move(state)),
      replays_(FastPath::replays_on(device)) {}

at::Tensor Replayed::operator()(at::TensorList inputs) {
  const auto alike = [](const at::Tensor& one, const at::Tensor& other) {
    return one.sizes() == other.sizes() && one.scalar_type() == other.scalar_type();
  };
  if (!replays_ || !std::ranges::equal(inputs, inputs_, alike)) {
    replay_ = nullptr;
    result_.reset();
    graphs_.reset();
    inputs_.clear();
    for (const at::Tensor& input : inputs) {
      // They are written to from now on, so the caller's own will not do.
      inputs_.push_back(replays_ && !input.is_cpu() ? input.clone() : uploaded(input, device_));
    }
    return work_(inputs_);
  }
  for (std::size_t index = 0; index < inputs.size(); ++index) upload_into(inputs_[index], inputs[index]);
  if (replay_) {
    replay_();
    return result_;
  }
  std::vector<at::Tensor> before;
  before.reserve(state_.size());
  for (const at::Tensor& tensor : state_) before.push_back(tensor.clone());
  const auto restore_state = [&] {
    for (std::size_t index = 0; index < before.size(); ++index) state_[index].copy_(before[index]);
  };
  // Inputs that differ from the first call's, so that the replay cannot pass on what that left.
  at::Tensor eager = work_(inputs_);
  try {
    record(eager, restore_state);
  } catch (const std::exception& error) {
    replays_ = false;
    replay_ = nullptr;
    result_.reset();
    graphs_.reset();
    if (!shortage_in(error)) FastPath::give_way(what_, problem_of(error));
    // The replay may have spoiled what the work writes to.
    restore_state();
    eager = work_(inputs_);
  }
  return eager;
}

void Replayed::record(const at::Tensor& wanted, const std::function<void()>& restore_state) {
  // The same kernels run on the same values, but a few sum in any order.
  constexpr double tolerance = 0.01;
  // An overflow is the caller's to report, and proves nothing here.
  if (!all_finite(wanted)) return;
  replay_ = graphs_.emplace(device_).capture([&] { result_ = work_(inputs_); });
  restore_state();
  replay_();
  if (const double error = relative_difference(result_, wanted); error > tolerance)
    throw RunError("a replay differs from the eager result by ", std::setprecision(2), error);
}

}  // namespace halftune
