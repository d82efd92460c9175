#pragma once

#include "data/images/image.h"
#include "formats/vision_file.h"
#include "parts/vision_transformer.h"
#include "tasks/tensor_cache.h"

namespace halftune {

// Unset if it has yet to be downloaded, or its place in the cache cannot be read.
std::optional<fs::path> likeness_model_folder();

// As DINOv2's image processor gives them: [1, 3, 224, 224].
at::Tensor likeness_pixels(const Image& image);

// DINOv2's class token, of length 1. It works on the CPU, and so takes none of a GPU's memory.
class ImageEmbedder {
 public:
  // Reads only headers. Throws InputError.
  explicit ImageEmbedder(const fs::path& folder);

  // Throws RunError if the weights are damaged.
  at::Tensor operator()(const Image& image);
  // Through the cache. Throws InputError too.
  at::Tensor of_file(const fs::path& path, const Cutout& cutout, Channel& channel);

 private:
  StoredVision stored_;
  std::optional<VisionTransformer> model_;
  std::string fingerprint_;
  TensorCache cache_{cache_folder() / "encoded"};
};

// Pairs each image with the few that look most like it, where they might be one picture. Those that cannot be
// read are in no pair. Throws InputError or RunError over the model, and Interrupted.
std::vector<std::pair<std::size_t, std::size_t>> look_alikes(const fs::path& model,
                                                             const std::vector<fs::path>& images,
                                                             const std::stop_token& stop);

}  // namespace halftune
