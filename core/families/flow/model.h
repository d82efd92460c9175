#pragma once

#include "families/flow/layers.h"
#include "families/image_model.h"
#include "formats/language_config.h"
#include "parts/text_states.h"

namespace halftune::flow {

// In a condition: [batch, tokens, taps, width] from the text encoder, or what a family makes of that.
inline constexpr const char* text_name = "text";

// All that shapes a model.
struct Parts {
  std::shared_ptr<const Description> description;
  TransformerConfig transformer;
  LanguageConfig text_encoder;
  VaeConfig vae;
  FlowSchedule schedule;
  std::int64_t dropped_tokens = 0;
  std::int64_t pad_id = 0;

  // Of a token of latents.
  std::int64_t token_width() const { return vae.latent_channels * description->patch * description->patch; }
};

// All of a family but its transformer.
class FlowModel : public ImageModel {
 public:
  explicit FlowModel(Parts shaped_by);

  EncodeText text_encoder(const WeightSource& weights) const final;
  EncodeEach encoder_of_each_text(const WeightSource& weights) const override;
  EncodeImage vae_encoder(const WeightSource& weights) const final;
  DecodeLatents vae_decoder(const WeightSource& weights) const final;
  std::int64_t text_length(const TokenIds& text) const override;

  const Parts parts;

 protected:
  TextStates text_states(const WeightSource& weights) const;
};

// A Transformer is made from its weights and the parts, and is called as a Predict is.
template <typename Transformer>
class ModelOf : public FlowModel {
 public:
  using FlowModel::FlowModel;

  Predict denoiser(const WeightSource& weights, const NamedTensors& /*trainables*/) const final {
    return Transformer(weights("transformer"), parts);
  }
};

using MakeModel = std::shared_ptr<const FlowModel> (*)(Parts parts);

}  // namespace halftune::flow
