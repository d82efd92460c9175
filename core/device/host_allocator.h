#pragma once

#include <cstdint>

namespace halftune {

// Makes LibTorch take CPU tensors from an allocator that counts them and keeps freed memory.
void install_host_allocator();

// Bytes held by CPU tensors now. Mapped weights are not among them.
std::int64_t live_host_tensor_bytes();

}  // namespace halftune
