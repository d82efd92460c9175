#include "families/stable_diffusion/model.h"

#include <ATen/ATen.h>

#include "families/stable_diffusion/controlnet.h"
#include "families/stable_diffusion/files/layouts.h"
#include "families/stable_diffusion/unet.h"
#include "parts/clip.h"
#include "text/clip_tokenizer.h"

namespace halftune::stable_diffusion {

Networks::Networks(DiffusionModel shaped_by) : model(std::move(shaped_by)) {
  noise = make_ddpm(model.prediction, model.zero_terminal_snr);
  latent_channels = model.vae.config.latent_channels;
  pixels_per_latent = model.vae.config.pixels_per_latent();
}

EncodeText Networks::text_encoder(const WeightSource& weights) const {
  return [this, encode = encoder_of_ids(weights)](const std::vector<TokenIds>& texts, const Pass& pass) {
    return encode(id_tensors(texts), pass);
  };
}

// Each encoder pads in its own way.
NamedTensors Networks::id_tensors(const std::vector<TokenIds>& texts) const {
  NamedTensors tensors;
  for (const auto& stored : model.text_encoders) {
    TokenIds ids;
    for (const TokenIds& text : texts) {
      for (const TokenIds& piece : clip_pieces(text, stored.config.pad_id))
        ids.insert(ids.end(), piece.begin(), piece.end());
    }
    const std::string name = concat("ids.", tensors.size());
    tensors[name] = at::tensor(ids, at::kLong).view({std::ssize(texts), -1});
  }
  return tensors;
}

// Every piece keeps its 77 states, and the pooled vector comes from the first, as in ComfyUI.
EncodeIds Networks::encoder_of_ids(const WeightSource& weights) const {
  std::vector<ClipTextEncoder> encoders;
  encoders.reserve(model.text_encoders.size());
  for (const auto& stored : model.text_encoders)
    encoders.emplace_back(weights(text_encoder_name(encoders.size())), stored.config);
  return [encoders = std::move(encoders)](const NamedTensors& tensors, const Pass& pass) {
    Condition condition;
    std::vector<at::Tensor> states;
    for (const ClipTextEncoder& encoder : encoders) {
      const at::Tensor& ids = tensors.at(concat("ids.", states.size()));
      const std::int64_t batch = ids.size(0);
      const ClipOutput output = encoder(ids.view({-1, clip_positions}), pass);
      states.push_back(output.states.reshape({batch, -1, output.states.size(2)}));
      if (output.pooled.defined()) condition["pooled"] = output.pooled.unflatten(0, {batch, -1}).select(1, 0);
    }
    condition["context"] = at::cat(states, 2);
    return condition;
  };
}

EncodeImage Networks::vae_encoder(const WeightSource& weights) const {
  return load_vae_encoder(weights("vae"), model.vae.config);
}

DecodeLatents Networks::vae_decoder(const WeightSource& weights) const {
  return load_vae_decoder(weights("vae"), model.vae.config);
}

Predict Networks::denoiser(const WeightSource& weights, const NamedTensors& trainables) const {
  const bool trains = trainables.contains("controlnet.conv_in.weight");
  std::optional<ControlNet> steering;
  if (trains || controlnet) {
    steering.emplace(weights("controlnet"),
                     trains ? tuned_controlnet_config(trainables, model) : controlnet->config);
  }
  return [unet = UNet(weights("unet"), model.unet.config), steering = std::move(steering), trains,
          strength = control_strength](const at::Tensor& noisy, const at::Tensor& timesteps, Condition given,
                                       const Pass& pass) {
    const UNetCondition condition{given["context"], given["pooled"], given["size_ids"]};
    // One that trains exists only in the adapter.
    if (!steering || (trains && pass.adapter == nullptr)) return unet(noisy, timesteps, condition, pass);
    return unet(noisy, timesteps, condition, pass,
                (*steering)(noisy, timesteps, condition, given.at(control_name), pass, strength));
  };
}

std::int64_t Networks::text_length(const TokenIds& text) const {
  return std::ssize(clip_pieces(text, 0)) * clip_positions;
}

Condition Networks::placement(Size original, const Crop& crop, Size target) const {
  if (model.unet.config.added_width == 0) return {};
  const at::Tensor ids = at::tensor(
      {original.height, original.width, crop.top, crop.left, target.height, target.width}, at::kLong);
  return {{"size_ids", ids.to(at::kFloat).unsqueeze(0)}};
}

NamedTensors Networks::controlnet_shapes() const {
  return controlnet_tensors(new_controlnet_config(model), fetch_shapes(), at::kMeta);
}

ControlNetConfig tuned_controlnet_config(const NamedTensors& trainables, const DiffusionModel& model) {
  TensorTable shapes;
  for (const auto& [path, tensor] : trainables) shapes[path] = {"F32", tensor.sizes().vec()};
  return controlnet_config_of(tensors_under(shapes, "controlnet."), model);
}

NamedTensors controlnet_tensors(const ControlNetConfig& config, Weights::Fetch fetch, at::Device device) {
  const Weights weights("controlnet", std::move(fetch),
                        PrecisionPlan::uniform({"controlnet"}, Precision::fp32, ""), device);
  const ControlNet network(weights, config);
  return weights.given();
}

}  // namespace halftune::stable_diffusion
