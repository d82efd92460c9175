#include "distributed/nccl/nccl_backend.h"

#define USE_C10D_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

void halftune_open_nccl(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
                        c10::intrusive_ptr<c10d::Backend>& backend) {
  backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size,
                                                        c10d::ProcessGroupNCCL::Options::create());
}
