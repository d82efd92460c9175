#pragma once

#include <map>
#include <string>

namespace halftune {

// CUDA C++, by the names under which one file includes another.
using CudaSources = std::map<std::string, std::string>;

// The machine code of one file, for a GPU of that compute capability. The compiler is NVRTC, which comes with
// LibTorch and so suits the driver. It needs no GPU. Throws RunError, with the compiler's first complaint.
std::string compile_cuda(const CudaSources& sources, const std::string& file, int capability);

// The same, kept in the cache folder.
std::string cached_cuda(const CudaSources& sources, const std::string& file, int capability);

}  // namespace halftune
