#pragma once

#include "families/image_model.h"
#include "families/stable_diffusion/files/diffusion_model.h"

namespace halftune::stable_diffusion {

// Its condition holds "context", for SDXL "pooled" and "size_ids" too, and any control.
class Networks final : public ImageModel {
 public:
  explicit Networks(DiffusionModel shaped_by);

  EncodeText text_encoder(const WeightSource& weights) const override;
  NamedTensors id_tensors(const std::vector<TokenIds>& texts) const override;
  EncodeIds encoder_of_ids(const WeightSource& weights) const override;
  EncodeImage vae_encoder(const WeightSource& weights) const override;
  DecodeLatents vae_decoder(const WeightSource& weights) const override;
  Predict denoiser(const WeightSource& weights, const NamedTensors& trainables) const override;
  std::int64_t text_length(const TokenIds& text) const override;
  Condition placement(Size original, const Crop& crop, Size target) const override;
  NamedTensors controlnet_shapes() const override;

  DiffusionModel model;
  // One from a file, where none trains.
  std::optional<StoredComponent<ControlNetConfig>> controlnet;
  double control_strength = 1;
};

// The layers of the ControlNet among the trainables, whose shapes are all that is known of it.
ControlNetConfig tuned_controlnet_config(const NamedTensors& trainables, const DiffusionModel& model);

// Asks for each tensor of a ControlNet in fp32, and returns what it was given.
NamedTensors controlnet_tensors(const ControlNetConfig& config, Weights::Fetch fetch, at::Device device);

}  // namespace halftune::stable_diffusion
