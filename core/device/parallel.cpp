#include "device/parallel.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>

#include <algorithm>
#include <atomic>

namespace halftune {

// at::parallel_for is serial in code that is not itself built with OpenMP. An iterator's loop is LibTorch's.
void in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  const at::Tensor turns = at::empty({std::min<std::int64_t>(count, at::get_num_threads())}, at::kByte);
  std::atomic<std::int64_t> next = 0;
  at::TensorIteratorConfig().add_output(turns).add_const_input(turns).build().for_each(
      [&](char**, const std::int64_t*, std::int64_t, std::int64_t) {
        for (std::int64_t taken = next++; taken < count; taken = next++) task(taken);
      },
      /*grain_size=*/1);
}

}  // namespace halftune
