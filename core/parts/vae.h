#pragma once

#include "formats/model_config.h"
#include "nn/weights.h"

// The halves load apart, since training needs only one at a time. Pixels are [batch, 3, height, width] in
// [-1, 1]. Latents are in the denoiser's scale. Results are fp32.
namespace halftune {

struct LatentMoments {
  at::Tensor mean;
  at::Tensor variance;
};

using EncodeImage = std::function<LatentMoments(const at::Tensor& pixels)>;
using DecodeLatents = std::function<at::Tensor(const at::Tensor& latents)>;

EncodeImage load_vae_encoder(const Weights& weights, const VaeConfig& config);
DecodeLatents load_vae_decoder(const Weights& weights, const VaeConfig& config);

// Blends overlapping tiles of at most that many latents a side, so memory does not grow with the image. The
// factor is the pixels of a latent's side. The result is on the CPU.
at::Tensor decode_tiled(const DecodeLatents& decode, const at::Tensor& latents, std::int64_t tile_side,
                        std::int64_t factor);

}  // namespace halftune
