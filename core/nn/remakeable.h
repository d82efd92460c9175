#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

// Gradient checkpointing for single tensors that are cheap to make, such as a norm's result that a LoRA keeps
// as its input. It serves only a CPU, whose time goes into products. A GPU's goes into such passes too.
namespace halftune {

using MakeTensor = std::function<at::Tensor(at::TensorList sources)>;

// Gives make(sources). If it is then saved for the backward pass, it holds no memory between the end of its
// block and that block's backward pass. The sources are kept instead, so they should be saved anyway or be
// remakeable too. Neither they nor the result may be changed in place, and `make` must not refer to anything
// that ends with the call. Sources may be undefined.
at::Tensor remakeable(const std::vector<at::Tensor>& sources, MakeTensor make);

// Collects the remakeable tensors of one forward pass of a block, in this thread.
class BlockRemakes {
 public:
  BlockRemakes();
  BlockRemakes(const BlockRemakes&) = delete;
  BlockRemakes& operator=(const BlockRemakes&) = delete;
  ~BlockRemakes();

  // Frees them until the backward pass reaches any of these.
  void drop(at::TensorList outputs);

 private:
  friend at::Tensor remakeable(const std::vector<at::Tensor>& sources, MakeTensor make);
  struct Recipe;

  std::vector<Recipe> recipes_;
  BlockRemakes* outer_;
};

}  // namespace halftune
