#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

#include "data/images/image.h"
#include "formats/vision_file.h"
#include "nn/weights.h"
#include "run/captioning.h"

namespace halftune {

struct CaptionerOptions {
  std::string instruction;  // empty: the usual one
  at::Device device = at::kCPU;
  bool has_bf16 = true;
  std::optional<Precision> precision;  // unset: that of the model's files, where the device has it
  std::int64_t max_tokens = 200;
  // Optional. Gets the logits behind each token, or behind the tags, with the image's index.
  std::function<void(std::size_t, const at::Tensor&)> watch;
};

struct LoadedImage {
  std::size_t index = 0;
  Image image;
};

// A model that works on several images at once. Its captions have no trigger, and may be empty.
class Captioner {
 public:
  virtual ~Captioner() = default;

  // Scales the image as the model wants it. May run on any thread. Throws InputError.
  virtual Image load(const ImageToCaption& image) const = 0;

  virtual std::int64_t room() const = 0;  // for images in hand
  virtual std::int64_t in_hand() const = 0;

  // Takes any new image in hand, does a short piece of work, and returns the captions that this finishes.
  virtual std::vector<CaptionedImage> advance(const std::optional<LoadedImage>& arrival) = 0;

  std::vector<std::string> warnings;
};

// All throw InputError.
std::unique_ptr<Captioner> open_captioner(const fs::path& folder, const CaptionerOptions& options);
std::unique_ptr<Captioner> open_tagger(const fs::path& folder, const CaptionerOptions& options);
std::unique_ptr<Captioner> open_smolvlm(const fs::path& folder, const CaptionerOptions& options);
std::unique_ptr<Captioner> open_qwen3_vl(const fs::path& folder, const CaptionerOptions& options);

// For all of a captioner's tensors, in the precision that the options give a model with that tower.
Weights captioner_weights(const StoredVision& tower, const TensorTable& tensors,
                          const CaptionerOptions& options);

// Stretched to the size that `fitted` gives for its own. Throws InputError if it is damaged.
Image load_stretched(const ImageToCaption& image, const std::function<Size(Size)>& fitted);

// [1, 3, height, width], from -1 to 1.
at::Tensor captioner_pixels(const Image& image);

[[noreturn]] void refuse_overflowing_captioner();

}  // namespace halftune
