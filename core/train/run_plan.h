#pragma once

#include <array>

#include "nn/precision.h"

namespace halftune {

// In latents, from the usual to the thriftiest.
inline constexpr std::array<std::int64_t, 4> decode_tile_sides = {64, 48, 32, 24};

// How an image's preview is drawn.
struct PreviewPlan {
  bool prompts_apart = false;  // the denoiser takes the prompt and the negative prompt one at a time
  std::int64_t tile_side = decode_tile_sides.front();

  // Seams are a worse price than a little more memory, so slightly larger images are decoded whole.
  bool decodes_whole(std::int64_t latents) const { return latents <= tile_side * tile_side * 3 / 2; }

  bool operator==(const PreviewPlan&) const = default;
};

// What a run gives up speed for memory by. It changes no trained value.
struct MemoryPlan {
  BlockSet recomputed;
  BlockSet offloaded;  // their frozen weights wait in host memory
  PreviewPlan preview;

  bool operator==(const MemoryPlan&) const = default;
};

// How a run uses the machine. Resolved once, stored in each checkpoint and reused on resuming.
struct RunPlan {
  at::Device device = at::kCPU;
  std::int64_t threads = 0;
  MemoryPlan memory;
  PrecisionPlan precision;
  std::int64_t processes = 1;
  bool sharded = false;  // each of them holds a share of every block
};

}  // namespace halftune
