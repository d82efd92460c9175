#pragma once

#include "formats/model_config.h"
#include "parts/attention.h"
#include "parts/resnet.h"

// The halves load apart, since training needs only one at a time. Pixels are [batch, 3, height, width] in
// [-1, 1]. Latents are in the denoiser's scale. Results are fp32.
namespace halftune {

class VaeMiddle {
 public:
  VaeMiddle(const Weights& weights, const VaeConfig& config);
  at::Tensor operator()(const at::Tensor& input) const;

 private:
  Resnet before_;
  GroupNorm norm_;
  SelfAttention attention_;
  Resnet after_;
};

struct VaeLevel {
  std::vector<Resnet> resnets;
  std::optional<Conv2d> resampler;
};

struct LatentMoments {
  at::Tensor mean;
  at::Tensor variance;
};

class VaeEncoder {
 public:
  VaeEncoder(const Weights& weights, const VaeConfig& config);
  LatentMoments operator()(const at::Tensor& pixels) const;

 private:
  double latent_scale_;
  Conv2d entry_;
  std::vector<VaeLevel> levels_;
  VaeMiddle middle_;
  GroupNorm exit_norm_;
  Conv2d exit_;
  Conv2d to_moments_;
};

class VaeDecoder {
 public:
  VaeDecoder(const Weights& weights, const VaeConfig& config);
  at::Tensor operator()(const at::Tensor& latents) const;

 private:
  VaeConfig config_;
  Conv2d from_latents_;
  Conv2d entry_;
  VaeMiddle middle_;
  std::vector<VaeLevel> levels_;
  GroupNorm exit_norm_;
  Conv2d exit_;
};

using DecodeLatents = std::function<at::Tensor(const at::Tensor& latents)>;

// Blends overlapping tiles of at most that many latents a side, so memory does not grow with the image. The
// factor is the pixels of a latent's side. The result is on the CPU.
at::Tensor decode_tiled(const DecodeLatents& decode, const at::Tensor& latents, std::int64_t tile_side,
                        std::int64_t factor);

}  // namespace halftune
