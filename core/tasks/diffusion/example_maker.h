#pragma once

#include <set>

#include "base/seeds.h"
#include "tasks/diffusion/input_encoder.h"
#include "tasks/diffusion/lora_job.h"
#include "tasks/diffusion/objective.h"
#include "text/clip_tokenizer.h"

namespace halftune {

// One picture as one step sees it.
struct NoisedExample {
  std::string source;
  TokenIds tokens;
  at::Tensor size_ids;
  Denoising problem;
  std::uint64_t dropout_seed = 0;
};

// From a draw to what the model is shown: caption, crop, flip, mask and noise.
class ExampleMaker {
 public:
  // All three must outlive it.
  ExampleMaker(const LoraJob& job, const Objective& objective, InputEncoder& inputs);

  // What is new at each step cannot be cached, and keeps its encoder loaded.
  bool captions_vary() const;
  bool crops_vary() const { return crops_vary_; }

  void cache_pictures(Channel& channel);
  void cache_captions(Channel& channel);

  // Another picture stands in for one that can no longer be read. Throws InputError once many cannot.
  NoisedExample drawn(const Draw& draw, Channel& channel);

  // Plain, and with noise that depends only on the picture: one of `count` looks spread over the timesteps.
  NoisedExample fixed(const CaptionedPicture& picture, std::int64_t index, std::int64_t count,
                      Channel& channel);

 private:
  const DatasetSettings& dataset_of(const CaptionedPicture& picture) const;
  bool crop_varies(const CaptionedPicture& picture) const;
  NoisedExample varied(const CaptionedPicture& picture, std::int64_t position, Channel& channel);
  NoisedExample noised(const CaptionedPicture& picture, const Framing& framing, std::int64_t timestep,
                       const std::function<std::uint64_t(Purpose)>& seed, Channel& channel);
  void for_each_picture(const char* activity, const std::function<void(const CaptionedPicture&)>& work,
                        Channel& channel) const;

  const LoraJob& job_;
  const Objective& objective_;
  InputEncoder& inputs_;
  ClipTokenizer tokenizer_;
  bool crops_vary_ = false;
  std::set<fs::path> deleted_;
  std::set<std::size_t> lost_;
};

}  // namespace halftune
