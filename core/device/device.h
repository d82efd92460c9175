#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/host_memory.h"
#include "device/host_allocator.h"

namespace halftune {

// Call before any tensor exists and before other threads start. Loads LibTorch's CUDA half where there is
// an NVIDIA driver. Later calls do nothing.
void start_tensor_runtime();

// From "auto", "cpu", "cuda" or "cuda:N". Throws InputError rather than fall back. Each further
// process on a machine takes the next GPU.
c10::Device choose_device(const std::string& name, std::int64_t local_rank = 0);

// Set if the name is "auto" and the machine has an NVIDIA driver that cannot be used.
std::optional<std::string> device_warning(const std::string& name);

// Of one process. 0 means its share of the cores, or OMP_NUM_THREADS.
std::int64_t thread_count(std::int64_t setting, std::int64_t local_processes = 1);

// For the calling thread.
void use_threads(std::int64_t setting);

MemoryUse memory_use(c10::Device device);

// Gives what the allocators hold but no tensor uses back to the system.
void release_spare_memory(c10::Device device);

// Turns LibTorch's errors, which carry stack traces, and the standard library's into our own.
void with_plain_errors(const std::function<void()>& work);

}  // namespace halftune
