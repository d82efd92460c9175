#pragma once

#include <cstdint>
#include <vector>

#include "base/choices.h"

// The records that shape the VAE and CLIP.
namespace halftune {

enum class VaeKind { kl, kl_shifted, kl_patched, wan, wan_rgba };

struct VaeConfig {
  std::vector<std::int64_t> channels;
  std::int64_t resnets = 2;  // in each encoder level; the decoder has one more
  std::int64_t groups = 32;
  double latent_scale = 0;
  std::int64_t latent_channels = 4;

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
  bool penultimate = false;         // gives the states before the last block, with no final norm
  std::int64_t skipped_blocks = 0;  // at the end, for clip skip
};

constexpr std::int64_t clip_positions = 77;
constexpr std::int64_t clip_end_id = 49407;

// Inside a text encoder, an embedding's [vectors, width] tensor, and the id of its first vector.
constexpr const char* added_tokens_name = "added_tokens.weight";
constexpr std::int64_t first_added_id = std::int64_t{1} << 20;

}  // namespace halftune
