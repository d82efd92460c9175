#pragma once

#include "data/images/geometry.h"
#include "nn/pass.h"
#include "nn/weight_source.h"
#include "parts/noise_process.h"
#include "parts/vae.h"

namespace halftune {

using TokenIds = std::vector<std::int64_t>;

// What a prediction depends on besides the latents and the timestep, by names of the family's own. Each
// tensor has a batch axis, along which the tasks join them.
using Condition = NamedTensors;

// In a condition: the image that steers a ControlNet, from 0 to 1. A batch of 1 serves all.
inline constexpr const char* control_name = "control";

// In a condition: the clean latents of an edit's reference images, counted from 0.
inline std::string reference_name(std::size_t index) { return concat("reference.", index); }

// In a condition, while an image is generated: the timesteps that this step goes to.
inline constexpr const char* next_timestep_name = "next_timestep";

// These hold their weights, and must outlive the backward pass.
using EncodeText = std::function<Condition(const std::vector<TokenIds>& texts, const Pass&)>;
using EncodeIds = std::function<Condition(const NamedTensors& ids, const Pass&)>;
// Texts of any lengths. Each condition is what that text gets alone.
using EncodeEach = std::function<std::vector<Condition>(const std::vector<TokenIds>& texts, const Pass&)>;
// Timesteps are [batch]. They and the prediction are fp32.
using Predict = std::function<at::Tensor(const at::Tensor& noisy, const at::Tensor& timesteps,
                                         const Condition&, const Pass&)>;

// The arithmetic of an image family. It holds no weights: each network is loaded when it is asked for, so
// that only those in use take memory. One task, cache, preview and forecast serve every family through this.
class ImageModel {
 public:
  virtual ~ImageModel() = default;

  virtual EncodeText text_encoder(const WeightSource& weights) const = 0;
  virtual EncodeEach encoder_of_each_text(const WeightSource& weights) const {
    return [encode = text_encoder(weights)](const std::vector<TokenIds>& texts, const Pass& pass) {
      std::vector<Condition> conditions;
      conditions.reserve(texts.size());
      for (const TokenIds& text : texts) conditions.push_back(encode({text}, pass));
      return conditions;
    };
  }
  // A text encoder that is not streamed can run within a step, on tensors that were made on the host.
  virtual NamedTensors id_tensors(const std::vector<TokenIds>& /*texts*/) const { return {}; }
  virtual EncodeIds encoder_of_ids(const WeightSource& /*weights*/) const { return nullptr; }
  virtual EncodeImage vae_encoder(const WeightSource& weights) const = 0;
  virtual DecodeLatents vae_decoder(const WeightSource& weights) const = 0;
  // The trainables may hold a network of their own, such as a ControlNet. Only their shapes are read.
  virtual Predict denoiser(const WeightSource& weights, const NamedTensors& trainables) const = 0;

  // How many states a text becomes. Only texts of one length share a pass.
  virtual std::int64_t text_length(const TokenIds& text) const = 0;
  // What the denoiser is told of how an image was fitted to its size. On the CPU.
  virtual Condition placement(Size /*original*/, const Crop& /*crop*/, Size /*target*/) const { return {}; }
  // Of a new ControlNet, if the family has them.
  virtual NamedTensors controlnet_shapes() const { return {}; }

  Shape latent_shape(std::int64_t batch, Size pixels) const {
    return {batch, latent_channels, pixels.height / pixels_per_latent, pixels.width / pixels_per_latent};
  }

  std::shared_ptr<const NoiseProcess> noise;
  // Where lengths are many, sorting by them would leave batches short. A batch then takes several passes.
  bool batches_by_text_length = true;
  // Above 0: the text encoder is read from its file at each call, which has room for texts of this length in
  // all.
  std::int64_t streamed_text_length = 0;
  std::int64_t latent_channels = 0;
  std::int64_t pixels_per_latent = 0;  // along one side
  bool decodes_in_bands = false;       // so that a large image takes little memory without tiles
};

}  // namespace halftune
