#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "device/graphs.h"

namespace halftune {

// Work without gradients that is done again and again at one shape, such as a sampler's or a decoder's step.
// On the fast path it is recorded at its second call, checked against the eager result, and then replayed.
class Replayed {
 public:
  using Work = std::function<at::Tensor(at::TensorList)>;

  // `what` names it in a warning. All that changes between calls must reach the work through its inputs, and
  // doing it twice must leave what doing it once does, but for the `state` that it advances in place. The
  // other tensors that it uses must stay in place.
  Replayed(std::string what, at::Device device, Work work, std::vector<at::Tensor> state = {});

  // The inputs may be on the host. The result is valid until the next call. Other shapes start it anew.
  at::Tensor operator()(at::TensorList inputs);

 private:
  void record(const at::Tensor& wanted, const std::function<void()>& restore_state);

  std::string what_;
  at::Device device_;
  Work work_;
  std::vector<at::Tensor> state_;
  bool replays_;
  std::vector<at::Tensor> inputs_;
  std::optional<Graphs> graphs_;
  at::Tensor result_;
  Replay replay_;
};

}  // namespace halftune
