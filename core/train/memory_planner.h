#pragma once

#include "train/memory_forecast.h"

namespace halftune {

// What the settings let a plan do. Offloading is for accelerators, and is ignored on the CPU.
struct MemorySwitches {
  Switch recompute = Switch::automatic;
  Switch offload = Switch::automatic;
};

// A plan leaves room for the forecast's error, and a GPU's allocator has gaps in its segments.
inline constexpr std::int64_t aim_percent = 97;
inline constexpr std::int64_t fragmentation_percent = 5;

// For a limit that the user gives, to which a GPU's allocator is held, gaps and all.
inline std::int64_t aim_under_cap(at::Device device, std::int64_t cap) {
  return cap / 100 * (device.is_cuda() ? 100 - fragmentation_percent : aim_percent);
}

// With every block that would gain by it.
MemoryPlan thriftiest_plan(const RunCosts& costs, MemorySwitches switches);

// The fastest plan whose steps take at most `aim`, or else the fastest of those that take least. Previews are
// made to fit too where they can be.
MemoryPlan fastest_plan(const RunCosts& costs, MemorySwitches switches, std::int64_t aim);

// Whether that plan's steps take at most `aim` as graphs too.
bool has_room_to_replay(RunCosts costs, const MemoryPlan& plan, std::int64_t aim);

// The next of a few rungs down to the thriftiest plan. Unset below the last.
std::optional<MemoryPlan> next_thriftier_plan(const RunCosts& costs, MemorySwitches switches,
                                              const MemoryPlan& plan);

}  // namespace halftune
