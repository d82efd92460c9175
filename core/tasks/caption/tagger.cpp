#include <ATen/ATen.h>

#include <algorithm>

#include "base/bounded_json.h"
#include "data/text_reading.h"
#include "formats/model_layout.h"
#include "formats/tensor_names.h"
#include "nn/inference.h"
#include "nn/tensor_io.h"
#include "parts/vision_transformer.h"
#include "tasks/caption/captioner.h"

namespace halftune {
namespace {

struct DanbooruTag {
  std::string text;
  float threshold = 0;
};

// Faces such as ^_^ and o_o keep their underscores.
std::string tag_text(const std::string& name) {
  const auto in_a_word = [](unsigned char one, unsigned char next) {
    return std::isalpha(one) != 0 && std::isalpha(next) != 0;
  };
  return std::ranges::adjacent_find(name, in_a_word) == name.end() ? name : replace_all(name, "_", " ");
}

// The category 0 is general, and 4 has characters. 9 has ratings, which are never written.
std::vector<DanbooruTag> read_tag_list(const fs::path& path, std::int64_t count) {
  const std::map<std::string, float> thresholds = {{"0", 0.35F}, {"4", 0.85F}, {"9", INFINITY}};
  std::vector<DanbooruTag> tags;
  const auto take = [&](const std::vector<std::string>& names, const TableRow& row) {
    const auto cell = [&](const std::string& key) {
      const auto column = std::ranges::find(names, key, column_key);
      if (column == names.end()) refuse_missing_column(path.string(), {key}, names);
      return std::string(trim(row.cells.at(column - names.begin())));
    };
    const auto known = thresholds.find(cell("category"));
    if (known == thresholds.end() || cell("name").empty()) {
      throw InputError(path.string(), ": tag ", tags.size() + 1,
                       " needs a name, and the category 0, 4 or 9. Download the file again.");
    }
    tags.push_back({tag_text(cell("name")), known->second});
  };
  each_csv_row(path, plain_text(path, read_file(path), ""), {"name", "category"}, take);
  if (std::ssize(tags) == count) return tags;
  throw InputError(path.string(), ": lists ", tags.size(), " tags, but its model has ", count,
                   ". Download both again.");
}

class Tagger final : public Captioner {
 public:
  Tagger(const StoredVision& stored, const Weights& weights, const CaptionerOptions& options)
      : options_(options),
        side_(stored.config.grid * stored.config.patch),
        tags_(read_tag_list(stored.origin / "selected_tags.csv", side_of(stored.tensors, "head.weight", 0))),
        tower_(weights, stored.config),
        head_(weights / "head", stored.config.width, std::ssize(tags_)) {
    if (!options.instruction.empty() && options.instruction != usual_caption_instruction)
      warnings.emplace_back("A tagger takes no instruction, so yours is not used.");
  }

  // In the middle of a white square.
  Image load(const ImageToCaption& image) const override {
    const Image inner = load_stretched(image, [&](Size size) {
      const std::int64_t longest = std::max(size.width, size.height);
      const auto scaled = [&](std::int64_t length) {
        return std::max<std::int64_t>(1, (length * side_ + longest / 2) / longest);
      };
      return Size{scaled(size.width), scaled(size.height)};
    });
    Image square{{side_, side_}, std::vector<std::uint8_t>(3 * side_ * side_, 255)};
    const auto [width, height] = inner.size;
    const std::int64_t corner = (side_ - height) / 2 * side_ + (side_ - width) / 2;
    for (std::int64_t row = 0; row < height; ++row)
      std::copy_n(&inner.rgb[3 * row * width], 3 * width, &square.rgb[3 * (corner + row * side_)]);
    return square;
  }

  // One image's patches keep a CPU busy.
  std::int64_t room() const override { return options_.device.is_cpu() ? 1 : 8; }
  std::int64_t in_hand() const override { return std::ssize(indices_); }

  std::vector<CaptionedImage> advance(const std::optional<LoadedImage>& arrival) override {
    const Inference inference;
    if (arrival) {
      indices_.push_back(arrival->index);
      // It was trained on blue, green and red.
      pixels_.push_back(captioner_pixels(arrival->image).flip(1));
      if (in_hand() < room()) return {};
    }
    const at::Tensor tokens = tower_(at::cat(std::exchange(pixels_, {}))).tokens;
    const at::Tensor logits = head_(tokens.mean(1, false, at::kFloat), {}).to(at::kFloat).cpu();
    if (!all_finite(logits)) refuse_overflowing_captioner();
    std::vector<CaptionedImage> finished;
    for (const std::size_t index : std::exchange(indices_, {})) {
      const at::Tensor own = logits[std::ssize(finished)];
      if (options_.watch) options_.watch(index, own);
      finished.push_back({index, likely_tags(own.sigmoid())});
    }
    return finished;
  }

 private:
  std::string likely_tags(const at::Tensor& probabilities) const {
    std::multimap<float, std::string, std::greater<>> likely;
    for (const float* chance = probabilities.const_data_ptr<float>(); const DanbooruTag& tag : tags_) {
      if (*chance >= tag.threshold) likely.emplace(*chance, tag.text);
      ++chance;
    }
    std::vector<std::string> texts;
    texts.reserve(likely.size());
    for (const auto& [chance, text] : likely) texts.push_back(text);
    return join(texts, ", ");
  }

  CaptionerOptions options_;
  std::int64_t side_;
  std::vector<DanbooruTag> tags_;
  VisionTransformer tower_;
  Linear head_;
  std::vector<std::size_t> indices_;
  Tensors pixels_;
};

}  // namespace

std::unique_ptr<Captioner> open_tagger(const fs::path& folder, const CaptionerOptions& options) {
  const nlohmann::json arguments =
      read_json(folder / "config.json").value("model_args", nlohmann::json::object());
  const StoredVision stored =
      timm_vit(folder, arguments, read_weights(folder, ComponentKind::language_model));
  const Weights weights = captioner_weights(stored, stored.tensors, options);
  const bool averages =
      arguments.value("global_pool", nlohmann::json()) == "avg" && !stored.config.class_token;
  if (averages && stored.tensors.contains("head.weight")) {
    auto tagger = std::make_unique<Tagger>(stored, weights, options);
    if (weights.given().size() == stored.tensors.size()) return tagger;
  }
  throw InputError(folder.string(), ": is a vision transformer, but not built as the WD ViT tagger is. ",
                   "Use that one.");
}

}  // namespace halftune
