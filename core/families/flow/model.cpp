#include "families/flow/model.h"

#include <ATen/ATen.h>

namespace halftune::flow {

FlowModel::FlowModel(Parts shaped_by) : parts(std::move(shaped_by)) {
  noise = make_flow(parts.schedule, parts.description->patch);
  batches_by_text_length = false;
  streamed_text_length = tokens_per_call(parts.text_encoder, std::ssize(parts.transformer.taps));
  latent_channels = parts.vae.latent_channels;
  pixels_per_latent = parts.vae.pixels_per_latent();
  decodes_in_bands = parts.vae.is_wan();
}

TextStates FlowModel::text_states(const WeightSource& weights) const {
  std::vector<std::int64_t> taps = parts.transformer.taps;
  // The encoder was opened with only the blocks that are used.
  if (taps.front() < 0) taps = {std::ssize(parts.text_encoder.blocks)};
  return {weights("text_encoder"), parts.text_encoder, taps, parts.description->text_encoder.final_norm};
}

EncodeText FlowModel::text_encoder(const WeightSource& weights) const {
  return [encode = encoder_of_each_text(weights)](const std::vector<TokenIds>& texts, const Pass& pass) {
    return batched(encode(texts, pass));
  };
}

EncodeEach FlowModel::encoder_of_each_text(const WeightSource& weights) const {
  const Padding padding{
      .id = parts.pad_id,
      .to = [prompt = parts.description->prompt](std::int64_t length) { return prompt.padded(length); },
      .position = parts.description->prompt.pad_position};
  return [encoder = text_states(weights), padding, dropped = parts.dropped_tokens](
             const std::vector<TokenIds>& texts, const Pass& pass) {
    std::vector<Condition> conditions;
    for (const at::Tensor& states : encoder(texts, pass, padding))
      conditions.push_back({{text_name, states.slice(0, dropped).unsqueeze(0)}});
    return conditions;
  };
}

EncodeImage FlowModel::vae_encoder(const WeightSource& weights) const {
  return load_vae_encoder(weights("vae"), parts.vae);
}

DecodeLatents FlowModel::vae_decoder(const WeightSource& weights) const {
  return load_vae_decoder(weights("vae"), parts.vae);
}

std::int64_t FlowModel::text_length(const TokenIds& text) const {
  return parts.description->prompt.padded(std::ssize(text)) - parts.dropped_tokens;
}

}  // namespace halftune::flow
