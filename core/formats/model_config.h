#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/choices.h"

// The records that shape the VAE and CLIP.
namespace halftune {

enum class VaeKind {
  kl,          // 4 latent channels
  kl_shifted,  // 16, with a shift, and no convolutions around the latents
  kl_patched,  // 32, which are patched to 128 and then normalised
  wan,         // 16; a causal video VAE, run on one frame
  wan_rgba,    // 64; with an alpha channel, and a shortcut around each level
};
constexpr auto spellings(VaeKind) { return spelled("kl", "kl_shifted", "kl_patched", "wan", "wan_rgba"); }

struct VaeConfig {
  std::vector<std::int64_t> channels;  // of the encoder's levels, finest first
  std::int64_t resnets = 2;            // in each encoder level; the decoder has one more
  std::int64_t groups = 32;
  double latent_scale = 1;
  std::int64_t latent_channels = 4;  // as the denoiser sees them
  VaeKind kind = VaeKind::kl;
  std::vector<std::int64_t> decoder_channels;  // empty: the encoder's
  // The denoiser sees (latent - mean) / deviation * scale. These have a value for each channel, or none.
  std::vector<double> latent_means;
  std::vector<double> latent_deviations;
  std::vector<bool> halves_time;  // for each level but the last; it shapes the shortcuts of wan_rgba

  bool is_wan() const { return kind == VaeKind::wan || kind == VaeKind::wan_rgba; }
  std::int64_t patch_side() const { return kind == VaeKind::kl_patched ? 2 : 1; }
  std::int64_t pixels_per_latent() const { return patch_side() << (channels.size() - 1); }
  // What its latents depend on besides its tensors.
  std::string options() const;
};

// The published sizes and statistics. Those of kl_patched are in its file, so it has none here.
VaeConfig standard_vae(VaeKind kind);
// Narrow, with the same latents.
VaeConfig small_vae(VaeKind kind);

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
