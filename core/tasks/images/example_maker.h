#pragma once

#include <set>

#include "base/seeds.h"
#include "tasks/images/image_job.h"
#include "tasks/images/input_encoder.h"
#include "tasks/losses.h"

namespace halftune {

// One image as one step sees it.
struct NoisedExample {
  std::string source;
  TokenIds tokens;
  double timestep = 0;
  NamedTensors tensors;  // its denoising problem, its placement and any control or reference
  std::uint64_t dropout_seed = 0;
};

// What is new at each step cannot be cached.
bool has_varying_crops(const ImageJob& job);

enum class CaptionEncoding {
  cached,
  in_steps,  // the text encoder stays loaded, since it trains or captions vary
  ahead,     // captions that vary are encoded for many steps at once, by a text encoder that is too large to
             // stay
};
CaptionEncoding caption_encoding(const ImageJob& job, const NamedTensors& trainables);

inline constexpr std::size_t images_to_try = 2;  // the result on

// The captions and prompts that are worth caching, each once.
std::vector<TokenIds> recurring_texts(const ImageJob& job);

// From a draw to what the model is shown: caption, crop, flip, mask, control, reference and noise.
class ExampleMaker {
 public:
  // Both must outlive it.
  ExampleMaker(const ImageJob& job, InputEncoder& inputs);

  bool crops_vary() const { return crops_vary_; }

  void cache_images(Channel& channel);
  // What `drawn`, or else `drawn_prior`, will give these draws of the captions that vary.
  std::vector<TokenIds> varied_captions(const MicroBatch& draws, bool prior) const;

  // Another image stands in for one that can no longer be read. Throws InputError once many cannot.
  NoisedExample drawn(const Draw& draw, Channel& channel);
  // The regularization image that goes with the draw.
  NoisedExample drawn_prior(const Draw& draw, Channel& channel);

  // Starts to read what `drawn`, or else `drawn_prior`, will need for these draws.
  void read_ahead(const MicroBatch& draws, bool prior);

  // Plain, and with noise that depends only on the image: one of `count` that are spread over the timesteps.
  NoisedExample fixed(const ExampleImage& image, std::int64_t index, std::int64_t count, Channel& channel);

 private:
  const DatasetSettings& dataset_of(const ExampleImage& image) const;
  NoisedExample readable(const std::vector<ExampleImage>& images, std::size_t first, std::int64_t position,
                         Channel& channel);
  ExampleInput input_for(const ExampleImage& image, std::int64_t position) const;
  std::vector<ExampleInput> inputs_for(const MicroBatch& draws, bool prior) const;
  NoisedExample varied(const ExampleImage& image, std::int64_t position, Channel& channel);
  NoisedExample noised(const ExampleImage& image, const Framing& framing, double timestep,
                       const std::function<std::uint64_t(Purpose)>& seed, Channel& channel);

  const ImageJob& job_;
  const ImageModel& model_;
  TimestepRange timesteps_;
  InputEncoder& inputs_;
  bool crops_vary_ = false;
  std::set<fs::path> deleted_;
  std::map<const std::vector<ExampleImage>*, std::set<std::size_t>> lost_;
};

}  // namespace halftune
