// Shows test_likeness.py our embeddings, and what is made of them.

#include "data/images/review/duplicates.h"
#include "tasks/images/likeness/training_likeness.h"
#include "tests/reference/probe_main.h"

namespace halftune {
namespace {

Image whole_image(const fs::path& path) { return load_image(path, image_size(path)); }

NamedTensors scores_of(const std::vector<fs::path>& previews, const std::vector<fs::path>& paths,
                       ImageEmbedder& embedder) {
  std::vector<DatasetImage> images(paths.size());
  std::vector<const DatasetImage*> compared;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    images[index].path = paths[index];
    compared.push_back(&images[index]);
  }
  Channel channel;
  const TrainingLikeness training(compared, embedder, channel);
  std::vector<double> likeness;
  std::vector<std::int64_t> copied;
  for (const fs::path& preview : previews) {
    const PreviewScore score = training.score(whole_image(preview), embedder);
    likeness.push_back(score.likeness);
    copied.push_back(score.copy ? std::ranges::find(paths, fs::path(score.nearest)) - paths.begin() : -1);
  }
  return {{"likeness", at::tensor(likeness)}, {"copied", at::tensor(copied)}};
}

NamedTensors duplicates_among(const std::vector<fs::path>& paths, const fs::path& model) {
  std::vector<ImageDigest> digests;
  digests.reserve(paths.size());
  for (const fs::path& path : paths) digests.push_back(digest_of(path));
  std::vector<std::int64_t> originals;
  for (const auto& original : near_duplicates(digests, look_alikes(model, paths, {})))
    originals.push_back(original ? static_cast<std::int64_t>(*original) : -1);
  return {{"original", at::tensor(originals)}};
}

NamedTensors answer(const nlohmann::json& request, const NamedTensors& /*inputs*/) {
  const fs::path model = request.at("model");
  const std::vector<fs::path> images = request.at("images");
  if (request.at("question") == "duplicates") return duplicates_among(images, model);
  ImageEmbedder embedder(model);
  if (request.at("question") == "scores") return scores_of(request.at("previews"), images, embedder);
  Channel channel;
  Tensors pixels, embeddings, cached;
  for (const fs::path& path : images) {
    pixels.push_back(likeness_pixels(whole_image(path)));
    embeddings.push_back(embedder(whole_image(path)));
    cached.push_back(embedder.of_file(path, {}, channel));
  }
  return {{"pixels", at::cat(pixels)}, {"embeddings", at::stack(embeddings)}, {"cached", at::stack(cached)}};
}

}  // namespace
}  // namespace halftune

int main(int argc, char** argv) { return halftune::run_probe(argc, argv, halftune::answer); }
