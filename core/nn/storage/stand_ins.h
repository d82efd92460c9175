#pragma once

#include <functional>

#include "nn/tensor_io.h"

// Tuned tensors that are sharded. Each lies whole in one process, so that any optimizer can update it there.
// Everywhere else it is a stand-in: a meta tensor of its shape, which knows how to get the values.
namespace halftune {

class ShareExchange;

// Stand-ins for those of the shapes that lie in one of the blocks, which are in the order in which they run.
// Their values are not yet set. Every process must call it alike, and the exchange must outlive the result.
NamedTensors shard_tuned(const NamedTensors& shapes, const std::vector<std::string>& blocks,
                         ShareExchange& exchange, at::Device device);

// A copy of each tensor, which does not train. Stand-ins are copied in the processes that hold them, so all
// must call it.
NamedTensors untrained_copies(const NamedTensors& tensors);

bool is_stand_in(const at::Tensor& tensor);
bool has_stand_ins(const NamedTensors& tensors);

// These three give any other tensor as it is.

// Undefined if another process holds it.
at::Tensor own_values(const at::Tensor& tensor);
// Of those that are defined.
NamedTensors own_values(const NamedTensors& tensors);
// Gathers it. Inside a block, its gradient goes to the process that holds it.
at::Tensor whole_values(const at::Tensor& tensor);

// Runs the forward pass of a block. What it gathers holds no memory from its end until its backward pass.
std::vector<at::Tensor> with_gathered_tensors(const std::function<std::vector<at::Tensor>()>& block);

}  // namespace halftune
