#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>

// In a dry run, the GPU allocates all that it otherwise would, but leaves large tensors as zeros that take
// none of the host's memory. A full-size model then needs seconds where it would need hours.
namespace simulated {

bool is_dry_run();
bool stays_blank(const at::Tensor& tensor);

// That many zeros, which are not resident until they are written to.
c10::Storage blank_storage(std::size_t bytes);

// Unset if the operation has to be computed.
std::optional<std::vector<c10::IValue>> blank_results(const c10::OperatorHandle& operation,
                                                      const std::vector<c10::IValue>& arguments);

}  // namespace simulated
