#include <ATen/ATen.h>

#include <cmath>

#include "base/bounded_json.h"
#include "formats/language_config_file.h"
#include "formats/model_layout.h"
#include "parts/vision_transformer.h"
#include "tasks/caption/describer.h"

namespace halftune {
namespace {

// Makes one token of each square of patches. Those of the deepstack have their norm after the joining.
class PatchMerger {
 public:
  PatchMerger(const Weights& weights, std::int64_t width, std::int64_t side, std::int64_t text_width,
              bool joins_first)
      : side_(side),
        norm_width_(joins_first ? width * side * side : width),
        norm_(weights / "norm", norm_width_, 1e-6),
        first_(weights / "linear_fc1", width * side * side, width * side * side),
        second_(weights / "linear_fc2", width * side * side, text_width) {}

  at::Tensor operator()(const at::Tensor& patches, std::int64_t columns) const {
    const at::Tensor joined = joined_patches(patches, columns, side_);
    Residual stream(joined.view({-1, norm_width_}));
    return second_(at::gelu(first_(norm_(stream, {}).view(joined.sizes()), {})), {});
  }

 private:
  std::int64_t side_;
  std::int64_t norm_width_;
  LayerNorm norm_;
  Linear first_, second_;
};

class Qwen3VlReader final : public ImageReader {
 public:
  Qwen3VlReader(const Weights& weights, const VisionConfig& config, std::int64_t merge,
                std::vector<std::int64_t> taps, std::int64_t text_width)
      : patch_(config.patch),
        merge_(merge),
        taps_(std::move(taps)),
        tower_(weights, config),
        merger_(weights / "merger", config.width, merge, text_width, /*joins_first=*/false) {
    for (std::size_t index = 0; index < taps_.size(); ++index) {
      deepstack_.emplace_back(weights / "deepstack_merger_list" / index, config.width, merge, text_width,
                              /*joins_first=*/true);
    }
  }

  // The nearest whole tokens, with an area between those of squares of 256 and 512 pixels.
  Size fitted(Size image) const override {
    constexpr double fewest = 256 * 256;
    constexpr double most = 512 * 512;
    constexpr double longest = 64;  // in tokens, for thin strips
    const auto unit = static_cast<double>(patch_ * merge_);
    const double width = static_cast<double>(image.width) / unit;
    const double height = static_cast<double>(image.height) / unit;
    const double area = std::nearbyint(width) * std::nearbyint(height) * unit * unit;
    const auto side = [&](double tokens) {
      const auto scaled = [&](double to) { return tokens * std::sqrt(to / (width * height)) / unit; };
      const double whole = area > most     ? std::floor(scaled(most))
                           : area < fewest ? std::ceil(scaled(fewest))
                                           : std::nearbyint(tokens);
      return static_cast<std::int64_t>(std::clamp(whole, 1.0, longest) * unit);
    };
    return {side(width), side(height)};
  }

  ImageTokens read(const at::Tensor& pixels) const override {
    const std::int64_t columns = pixels.size(3) / patch_;
    const VisionStates states = tower_(pixels, taps_);
    ImageTokens tokens{pixels.size(2) / patch_ / merge_, columns / merge_, merger_(states.tokens, columns)};
    for (std::size_t index = 0; index < states.tapped.size(); ++index)
      tokens.deepstack.push_back(deepstack_[index](states.tapped[index], columns));
    return tokens;
  }

 private:
  std::int64_t patch_, merge_;
  std::vector<std::int64_t> taps_;
  VisionTransformer tower_;
  PatchMerger merger_;
  std::vector<PatchMerger> deepstack_;
};

struct Qwen3VlSettings {
  nlohmann::json vision;
  std::int64_t merge = 0;
  std::vector<std::int64_t> taps;
  std::array<std::int64_t, 3> section{};
};

Qwen3VlSettings qwen3_vl_settings(const nlohmann::json& config) {
  Qwen3VlSettings settings;
  settings.vision = config.at("vision_config");
  settings.merge = stated_count(settings.vision, "spatial_merge_size", 2, 16);
  settings.taps = stated<std::vector<std::int64_t>>(settings.vision, "deepstack_visual_indexes", {8, 16, 24});
  if (!std::ranges::is_sorted(settings.taps))
    throw InputError("its deepstack_visual_indexes are out of order. Download the model again.");
  settings.section = {24, 20, 20};
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const auto rope = stated(text_config_of(config), key, nlohmann::json::object());
    settings.section = stated(rope, "mrope_section", settings.section);
  }
  return settings;
}

}  // namespace

std::unique_ptr<Captioner> open_qwen3_vl(const fs::path& folder, const CaptionerOptions& options) {
  StoredLanguageModel stored = open_language_model(folder, {.head_width = 128,
                                                            .reads_attention_bias = true,
                                                            .head_norms = true,
                                                            .own_keys = "mrope_section mrope_interleaved"});
  stored.config.outgrows_fp16 = true;
  const nlohmann::json config = read_json(folder / "config.json");
  const Qwen3VlSettings settings = blaming(folder, [&] { return qwen3_vl_settings(config); });
  const StoredVision tower =
      qwen3_vl_tower(folder, settings.vision, tensors_under(stored.passed_over, "visual."));
  auto reader =
      std::make_unique<Qwen3VlReader>(captioner_weights(tower, tower.tensors, options), tower.config,
                                      settings.merge, settings.taps, stored.config.width);
  const ImageChat chat{.opening = "<|im_start|>user\n<|vision_start|>",
                       .image_token = "<|image_pad|>",
                       .joint = "<|vision_end|>",
                       .closing = "<|im_end|>\n<|im_start|>assistant\n",
                       .end_of_turn = "<|im_end|>",
                       .row_pairs = settings.section[1],
                       .column_pairs = settings.section[2]};
  const Weights text = captioner_weights(tower, stored.tensors, options);
  return make_describer(stored, text / "model", text / "lm_head", std::move(reader), chat, options);
}

}  // namespace halftune
