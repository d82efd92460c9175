#pragma once

#include "families/family.h"
#include "families/image_model.h"
#include "parts/language_model.h"

namespace halftune {

// That a LoRA of a model trains in that much VRAM.
struct MemoryPromise {
  Quantisation quantisation = Quantisation::none;
  bool every_saver = false;  // or else with no offloading, which would make any limit easy
  double gib = 0;            // 0: between what the fastest and the thriftiest plan take
};

// A model with no files, which the GPU check runs on random weights.
struct RandomModel {
  std::string name;
  std::string family;
  // Of its inputs, in pixels a side or in tokens. 0 marks a small model that has every kind of layer.
  std::int64_t size = 0;
  std::vector<MemoryPromise> promises;

  std::shared_ptr<const ImageModel> images;  // or else these two
  LanguageConfig config;
  LoadLanguageModel load = nullptr;
};

// For heads with norms. Under the real scales, their random weights would make each softmax a choice of one
// key, which any rounding upsets.
inline constexpr double soft_score_scale = 0.02;

// Of every family.
std::vector<RandomModel> all_random_models();

}  // namespace halftune
