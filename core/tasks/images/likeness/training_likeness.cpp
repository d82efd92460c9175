#include "tasks/images/likeness/training_likeness.h"

#include <ATen/ATen.h>

#include <cmath>

#include "data/images/review/duplicates.h"

// DINOv2 alone cannot tell a copy: it puts a photo's crop at 0.83, another photo of the subject at 0.87, and
// another drawing at 0.99. So it names the suspects, and their edges decide.
namespace halftune {
namespace {

constexpr std::int64_t copy_suspects = 4;
// Other photos of a subject reach 0.4, and a photo that is redrawn with every line a little off keeps 0.77.
constexpr double least_copy_correlation = 0.65;

std::vector<std::int64_t> most_alike(const at::Tensor& cosines, std::int64_t count) {
  const at::Tensor indices = std::get<1>(cosines.topk(std::min(count, cosines.numel())));
  const auto* first = indices.const_data_ptr<std::int64_t>();
  return {first, first + indices.numel()};
}

}  // namespace

TrainingLikeness::TrainingLikeness(const std::vector<const DatasetImage*>& images, ImageEmbedder& embedder,
                                   Channel& channel) {
  Tensors embeddings;
  for (const DatasetImage* image : images) {
    channel.throw_if_stopping();
    paths_.push_back(image->path);
    miniatures_.push_back(digest_of(image->path, image->edit.cutout).miniature);
    embeddings.push_back(embedder.of_file(image->path, image->edit.cutout, channel));
    channel.report(ProgressEvent{"reading the images for likeness", std::ssize(paths_), std::ssize(images)});
  }
  embeddings_ = at::stack(embeddings);
}

// Where the training images share a layout, having that layout is no copying. A new image may by chance be a
// little closer than any of them.
double TrainingLikeness::copy_threshold(std::int64_t index) const {
  double threshold = least_copy_correlation;
  for (const std::int64_t other : most_alike(at::mv(embeddings_, embeddings_[index]), copy_suspects + 1)) {
    const double shared = other == index ? 1 : aligned_correlation(miniatures_[index], miniatures_[other]);
    if (shared < duplicate_correlation) threshold = std::max(threshold, std::lerp(shared, 1.0, 1.0 / 3));
  }
  return threshold;
}

PreviewScore TrainingLikeness::score(const Image& preview, ImageEmbedder& embedder) const {
  const at::Tensor cosines = at::mv(embeddings_, embedder(preview));
  const Miniature miniature = miniature_of(preview);
  const std::vector<std::int64_t> suspects = most_alike(cosines, copy_suspects);
  std::optional<std::int64_t> copied;
  double closest = least_copy_correlation;
  for (const std::int64_t index : suspects) {
    const double correlation = aligned_correlation(miniature, miniatures_[index]);
    if (correlation <= closest || correlation <= copy_threshold(index)) continue;
    closest = correlation;
    copied = index;
  }
  const std::int64_t nearest = copied.value_or(suspects.front());
  return {cosines.mean().item<double>(), paths_[nearest], cosines[nearest].item<double>(),
          copied.has_value()};
}

}  // namespace halftune
