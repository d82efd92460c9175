#pragma once

#include "data/images/dataset.h"
#include "data/images/review/alignment.h"
#include "tasks/images/likeness/image_embedder.h"

namespace halftune {

// Training images, as previews are compared with them.
class TrainingLikeness {
 public:
  // Throws as the embedder does, and Interrupted.
  TrainingLikeness(const std::vector<const DatasetImage*>& images, ImageEmbedder& embedder, Channel& channel);

  // Its likeness is the mean over all of them, as in the DreamBooth paper's DINO score.
  PreviewScore score(const Image& preview, ImageEmbedder& embedder) const;

 private:
  // The correlation with that image from which another is a copy of it.
  double copy_threshold(std::int64_t index) const;

  std::vector<fs::path> paths_;
  std::vector<Miniature> miniatures_;
  at::Tensor embeddings_;
};

}  // namespace halftune
