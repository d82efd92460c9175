#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

// All of lib/halftune/nccl-backend.so. It links LibTorch's CUDA half, so like that it is loaded only where it
// is needed.
extern "C" void halftune_open_nccl(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
                                   c10::intrusive_ptr<c10d::Backend>& backend);
