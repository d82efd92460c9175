#include "tasks/images/likeness/image_embedder.h"

#include <ATen/ATen.h>

#include "base/hash.h"
#include "data/images/image_facts.h"
#include "data/images/review/digest.h"
#include "hub/hub_models.h"
#include "nn/tensor_io.h"
#include "run/likeness.h"

namespace halftune {
namespace {

constexpr std::int64_t resized_side = 256;
constexpr std::int64_t embedded_side = 224;
// Only the middle is kept anyway, and a thin strip would become huge.
constexpr std::int64_t most_elongation = 4;

constexpr std::int64_t look_alikes_of_each = 2;
// A crop by a fifth keeps 0.83 or more.
constexpr float least_look_alike = 0.8F;

at::Tensor middle_of(const at::Tensor& pixels, std::int64_t height, std::int64_t width) {
  return pixels.narrow(2, (pixels.size(2) - height) / 2, height)
      .narrow(3, (pixels.size(3) - width) / 2, width);
}

}  // namespace

std::optional<fs::path> likeness_model_folder() try {
  return cached_vision_model(likeness_model);
} catch (const std::exception&) {
  return std::nullopt;
}

at::Tensor likeness_pixels(const Image& image) {
  const std::int64_t shorter = std::min(image.size.width, image.size.height);
  const std::int64_t height = std::min(image.size.height, most_elongation * shorter);
  const std::int64_t width = std::min(image.size.width, most_elongation * shorter);
  const at::Tensor whole = at::from_blob(const_cast<std::uint8_t*>(image.rgb.data()),
                                         {1, image.size.height, image.size.width, 3}, at::kByte)
                               .permute({0, 3, 1, 2});
  const at::Tensor resized = at::_upsample_bicubic2d_aa(
      middle_of(whole, height, width), {resized_side * height / shorter, resized_side * width / shorter},
      /*align_corners=*/false);
  const at::Tensor mean = at::tensor({0.485F, 0.456F, 0.406F}).view({3, 1, 1});
  const at::Tensor deviation = at::tensor({0.229F, 0.224F, 0.225F}).view({3, 1, 1});
  return (middle_of(resized, embedded_side, embedded_side).to(at::kFloat) / 255 - mean) / deviation;
}

ImageEmbedder::ImageEmbedder(const fs::path& folder)
    : stored_(read_dinov2(folder)), fingerprint_(fingerprint(stored_.tensors, 64)) {}

at::Tensor ImageEmbedder::operator()(const Image& image) {
  if (!model_) {
    const PrecisionPlan plan = PrecisionPlan::uniform({"likeness"}, Precision::fp32, "");
    model_.emplace(Weights("likeness", fetch_stored(stored_.origin, stored_.tensors), plan, at::kCPU),
                   stored_.config);
  }
  const at::Tensor token = (*model_)(likeness_pixels(image)).tokens[0][0];
  at::Tensor embedding = token / token.norm();
  if (!all_finite(embedding))
    throw RunError(stored_.origin.string(), ": its weights are damaged. Delete it, and download it again.");
  return embedding;
}

at::Tensor ImageEmbedder::of_file(const fs::path& path, const Cutout& cutout, Channel& channel) {
  const std::string key =
      Hasher().add(fingerprint_).add(image_facts(path).content_hash).add(cutout.key()).hex();
  const auto embed = [&] { return NamedTensors{{"embedding", (*this)(load_reduced(path, cutout))}}; };
  return cache_.get(key, embed, channel).at("embedding");
}

std::vector<std::pair<std::size_t, std::size_t>> look_alikes(const fs::path& model,
                                                             const std::vector<fs::path>& images,
                                                             const std::stop_token& stop) {
  ImageEmbedder embedder(model);
  Channel unheard;
  std::vector<std::size_t> readable;
  Tensors embeddings;
  for (std::size_t index = 0; index < images.size(); ++index) {
    if (stop.stop_requested()) throw Interrupted();
    try {
      embeddings.push_back(embedder.of_file(images[index], {}, unheard));
      readable.push_back(index);
    } catch (const InputError&) {
      continue;
    }
  }
  if (readable.size() < 2) return {};

  constexpr std::int64_t rows_at_once = 512;
  const at::Tensor all = at::stack(embeddings);
  const std::int64_t count = std::min(look_alikes_of_each, all.size(0) - 1);
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
  for (std::int64_t first = 0; first < all.size(0); first += rows_at_once) {
    if (stop.stop_requested()) throw Interrupted();
    const at::Tensor cosines = at::matmul(all.slice(0, first, first + rows_at_once), all.t());
    cosines.diagonal(first).fill_(-1);
    const auto [values, columns] = cosines.topk(count);
    for (std::int64_t place = 0; place < values.numel(); ++place) {
      if (values.const_data_ptr<float>()[place] < least_look_alike) continue;
      pairs.emplace_back(readable[first + place / count],
                         readable[columns.const_data_ptr<std::int64_t>()[place]]);
    }
  }
  return pairs;
}

}  // namespace halftune
