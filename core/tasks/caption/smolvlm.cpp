#include <ATen/ATen.h>

#include "base/bounded_json.h"
#include "formats/language_config_file.h"
#include "formats/model_layout.h"
#include "parts/vision_transformer.h"
#include "tasks/caption/describer.h"

namespace halftune {
namespace {

// It sees the whole image once. Its processor's default adds up to 16 tiles, for reading small print.
class SmolVlmReader final : public ImageReader {
 public:
  SmolVlmReader(const Weights& tower, const VisionConfig& config, const Weights& connector,
                std::int64_t shuffle, std::int64_t text_width)
      : config_(config),
        shuffle_(shuffle),
        tower_(tower, config),
        projection_(connector, config.width * shuffle * shuffle, text_width, Bias::without) {}

  Size fitted(Size /*image*/) const override {
    return {config_.grid * config_.patch, config_.grid * config_.patch};
  }

  ImageTokens read(const at::Tensor& pixels) const override {
    const at::Tensor joined = joined_patches(tower_(pixels).tokens, config_.grid, shuffle_);
    return {config_.grid / shuffle_, config_.grid / shuffle_, projection_(joined, {})};
  }

 private:
  VisionConfig config_;
  std::int64_t shuffle_;
  VisionTransformer tower_;
  Linear projection_;
};

}  // namespace

std::unique_ptr<Captioner> open_smolvlm(const fs::path& folder, const CaptionerOptions& options) {
  const DecoderTraits traits{
      .positions = 2048,
      .reads_attention_bias = true,
      .reads_mlp_bias = true,
      .own_keys = "perceiver_config pixel_shuffle_factor qk_layer_norms use_resampler neftune_noise_alpha"};
  const StoredLanguageModel stored = open_language_model(folder, traits);
  const nlohmann::json config = read_json(folder / "config.json");
  const StoredVision tower = siglip_tower(folder, config.value("vision_config", nlohmann::json::object()),
                                          tensors_under(stored.tensors, "model.vision_model."));
  const std::int64_t shuffle = blaming(folder, [&] { return stated_count(config, "scale_factor", 2); });
  if (tower.config.grid % shuffle != 0)
    throw InputError(folder.string(),
                     ": its scale_factor does not suit its patches. Download the model again.");
  const Weights rest = captioner_weights(tower, stored.tensors, options);
  auto reader = std::make_unique<SmolVlmReader>(
      captioner_weights(tower, tower.tensors, options), tower.config,
      rest / "model.connector.modality_projection.proj", shuffle, stored.config.width);
  const ImageChat chat{.opening = "{bos}User:<fake_token_around_image><global-img>",
                       .image_token = "<image>",
                       .joint = "<fake_token_around_image>",
                       .closing = "<end_of_utterance>\nAssistant:",
                       .end_of_turn = "<end_of_utterance>"};
  return make_describer(stored, rest / "model.text_model", rest / "lm_head", std::move(reader), chat,
                        options);
}

}  // namespace halftune
