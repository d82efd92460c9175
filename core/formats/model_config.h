#pragma once

#include <cstdint>
#include <vector>

#include "base/choices.h"

// The records that shape the models. One UNet, VAE and CLIP serve every family.
namespace halftune {

// As a depth: a transformer that has its norm and projections, but no block. SDXL's small ControlNet has one.
constexpr std::int64_t blockless_depth = -1;

struct UNetLevel {
  std::int64_t channels = 0;
  std::int64_t heads = 0;
  // For each resnet, the number of transformer blocks that follow it.
  std::vector<std::int64_t> down_depths;
  std::vector<std::int64_t> up_depths;
};

struct UNetConfig {
  std::vector<UNetLevel> levels;  // finest first
  std::int64_t middle_resnets = 2;
  std::int64_t middle_depth = 1;
  std::int64_t context_width = 0;
  std::int64_t added_width = 0;  // SDXL's pooled text and size features; 0 elsewhere
  std::int64_t groups = 32;
  bool linear_projection = false;
};

struct ControlNetConfig {
  UNetConfig encoder;  // its up_depths are unused
  // Of the network that reads the control image. Each after the first halves the image's sides.
  std::vector<std::int64_t> hint_widths;
};

struct VaeConfig {
  std::vector<std::int64_t> channels;
  std::int64_t resnets = 2;  // in each encoder level; the decoder has one more
  std::int64_t groups = 32;
  double latent_scale = 0;

  std::int64_t pixels_per_latent() const { return std::int64_t{1} << (channels.size() - 1); }
};

enum class ClipActivation { quick_gelu, gelu };
constexpr auto spellings(ClipActivation) { return spelled("quick_gelu", "gelu"); }

struct ClipConfig {
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::int64_t hidden_width = 0;
  std::int64_t heads = 0;
  std::int64_t blocks = 0;
  std::int64_t pooled_width = 0;  // 0: gives no pooled vector
  std::int64_t pad_id = 0;
  ClipActivation activation = ClipActivation::quick_gelu;
  bool penultimate = false;         // SDXL takes the states before the last block, with no final norm
  std::int64_t skipped_blocks = 0;  // at the end, for clip skip
};

constexpr std::int64_t latent_channels = 4;
constexpr std::int64_t size_id_count = 6;
constexpr std::int64_t clip_positions = 77;
constexpr std::int64_t clip_end_id = 49407;

// Inside a text encoder, an embedding's [vectors, width] tensor, and the id of its first vector.
constexpr const char* clip_added_tokens = "added_tokens.weight";
constexpr std::int64_t clip_first_added_id = std::int64_t{1} << 20;

}  // namespace halftune
