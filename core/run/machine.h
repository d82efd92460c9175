#pragma once

#include <cstdint>
#include <string>

namespace halftune {

// Where a new project would train.
struct Machine {
  std::string gpu;         // its name; empty: the CPU
  std::int64_t bytes = 0;  // of its VRAM, or else of RAM
  std::int64_t aim = 0;    // how much of that a run's plan may take
  std::string warning;     // why an NVIDIA GPU that is there is not used
  std::string driver;      // its release, and whether that is under WSL2; empty: not known
};

}  // namespace halftune
