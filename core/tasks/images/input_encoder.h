#pragma once

#include <deque>

#include "data/images/image.h"
#include "device/transfer.h"
#include "export/model_guard.h"
#include "tasks/images/examples.h"
#include "tasks/images/model_loader.h"
#include "tasks/tensor_cache.h"

namespace halftune {

// How an image is fitted to its bucket.
struct Framing {
  Crop crop;
  bool flipped = false;
  bool recurs = true;  // and so is worth caching
};

// What one example reads.
struct ExampleInput {
  const ExampleImage& image;
  Framing framing;
  TokenIds tokens;
  bool mask_from_opacity = false;
  const ControlNetSettings* canny = nullptr;  // set if it needs a control
};

// An image, its mask, control or reference has been deleted or changed since the scan.
class LostImage : public InputError {
 public:
  using InputError::InputError;
};

// The image's control, or else its edges. Throws InputError.
Image load_control(const DatasetImage& image, const ControlNetSettings& canny, Size size, const Crop& crop);

// How many of the first texts one pass of the text encoder takes on that device. At least one, if there are
// any.
std::size_t texts_in_one_pass(const ImageModel& model, at::Device device, std::span<const TokenIds> texts);
inline constexpr std::size_t most_texts_in_a_pass = 64;

struct PixelSource;

// Latents, masks and frozen text states, through the disk cache. An encoder is loaded only when an entry is
// missing. Results are on the CPU, but for latents that do not recur, which stay where they were made.
class InputEncoder {
 public:
  InputEncoder(ModelLoader loader, const ModelGuard& guard, std::int64_t threads);

  // These four throw LostImage.
  LatentMoments latents(const ExampleImage& image, const Framing& framing, Channel& channel);
  // The mean of its reference's latents. Undefined for an image that has none.
  at::Tensor reference(const ExampleImage& image, const Framing& framing, Channel& channel);
  // From 0 to 1, at the size of the latents. Undefined for an image that has none.
  at::Tensor mask(const ExampleImage& image, bool from_opacity, const Framing& framing, Channel& channel);
  // From 0 to 1, at full size. It is as quickly made as read, and so is never cached.
  at::Tensor control(const ExampleImage& image, const ControlNetSettings& canny,
                     const Framing& framing) const;

  // Encodes what the cache lacks of their latents, references and masks, and calls `count_one` after each.
  void cache_images(const std::vector<ExampleInput>& examples, const std::function<void()>& count_one,
                    Channel& channel);

  Condition text(const TokenIds& tokens, Channel& channel);
  // Encodes those that the cache lacks, in as few passes as it can.
  void cache_texts(const std::vector<TokenIds>& texts, Channel& channel);
  // For texts that will not recur, and so bypass the cache. `text` gives them until the next are held.
  void hold_texts(const std::vector<TokenIds>& texts, Channel& channel);
  bool holds(const TokenIds& tokens) const { return held_.contains(tokens); }

  // Starts to read what those examples need. Whatever the examples refer to must outlive this object.
  void read_ahead(const std::vector<ExampleInput>& examples);

  // Takes the encoders off the device.
  void unload();
  const TensorCache& cache() const { return cache_; }

 private:
  // All that changes the output bits of the encoders of that kind, apart from their input.
  std::string identity(ComponentKind kind) const;

  // The keys of cache entries.
  std::string latents_key(const PixelSource& source);
  std::string mask_key(const PixelSource& source) const;
  std::string text_key(const TokenIds& tokens);

  std::vector<PixelSource> encoded_sources(const ExampleInput& example) const;
  ReadAhead::Reads reads_for_cache(const ExampleInput& example);

  // The mean and the variance, stacked. The device may still be at work on them.
  at::Tensor encoded(const PixelSource& source, Channel& channel);
  void require_finite_latents(const at::Tensor& values) const;
  NamedTensors latents_entry(const at::Tensor& both) const;
  LatentMoments moments(const PixelSource& source, Channel& channel);
  NamedTensors cached(const std::string& key, const std::function<NamedTensors()>& compute, Channel& channel);

  void encode_texts(std::span<const TokenIds> texts,
                    const std::function<void(const TokenIds&, const Condition&)>& take, Channel& channel);

  using Encoding = std::function<void(const ModelLoader&)>;
  // Where the GPU runs out of memory, the CPU takes over until the encoders are unloaded.
  void wherever_it_fits(const Encoding& encode, Channel& channel);

  ModelLoader loader_;
  const ModelGuard& guard_;
  std::int64_t threads_;
  TensorCache cache_;
  std::string vae_identity_;
  std::string text_identity_;
  EncodeImage vae_;
  EncodeEach text_encoder_;
  std::map<TokenIds, Condition> held_;
  std::deque<Readback> crop_sums_;  // of latents that stayed on the device, until they are known to be finite
  bool on_cpu_ = false;
  bool told_of_cpu_ = false;
  ReadAhead ahead_;  // last, since its threads read the cache
};

}  // namespace halftune
