#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

// A grid of threads on one core. Each runs until it must wait for others, and every other block runs its
// threads backwards, so that a missing barrier shows. What would fault or hang a GPU ends the process.
namespace simulated {

struct Place3 {
  unsigned x = 0, y = 0, z = 0;
};

// NOLINTNEXTLINE(readability-identifier-naming)
extern Place3 threadIdx, blockIdx, blockDim, gridDim;

struct Kernel {
  std::size_t argument_bytes;
  void (*run)(const void* arguments);
  std::string_view name;
};

bool add_kernel(std::string_view name, Kernel kernel);
// Null if there is none.
Kernel* find_kernel(std::string_view name);

// Of the GPU's addresses, with the host's for the first.
struct Range {
  std::uintptr_t first = 0, end = 0;
  char* on_host = nullptr;
};

// `range_of` gives the tensor's memory that holds an address, or an empty range.
void run_grid(const Kernel& kernel, const void* arguments, Place3 blocks, unsigned threads,
              Range (*range_of)(std::uintptr_t));

// For the kernels.
void meet_block();
// Each lane gives three words, and sees every lane's until it next meets its warp.
using WarpWords = std::array<std::array<unsigned, 32>, 3>;
const WarpWords& exchange(const std::array<unsigned, 3>& words);
unsigned shuffle(unsigned mask, unsigned value, int lane);
void* checked(const void* address, std::size_t bytes, std::size_t alignment);

}  // namespace simulated
