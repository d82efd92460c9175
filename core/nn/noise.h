#pragma once

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

// Noise is drawn on the CPU in fp32 from its own generator, so it is the same on every device.
namespace halftune {

inline at::Generator seeded_generator(std::uint64_t seed) { return at::detail::createCPUGenerator(seed); }

inline at::Tensor normal_noise(at::IntArrayRef shape, std::uint64_t seed) {
  return at::randn(shape, seeded_generator(seed), at::kFloat);
}

}  // namespace halftune
