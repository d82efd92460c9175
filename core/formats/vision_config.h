#pragma once

#include <cstdint>

namespace halftune {

// How learned positions are fitted to an image of another size.
enum class PositionResampling { bicubic, bilinear_aligned };

struct VisionConfig {
  std::int64_t width = 0;
  std::int64_t hidden_width = 0;
  std::int64_t blocks = 0;
  std::int64_t heads = 0;
  std::int64_t patch = 0;   // its side, in pixels
  std::int64_t frames = 1;  // of a model for videos too: how often it reads a still image
  std::int64_t grid = 0;    // the side of the square of learned positions
  PositionResampling resampling = PositionResampling::bicubic;
  double rope_theta = 0;  // above 0: queries and keys also turn by row and column
  double norm_epsilon = 1e-6;
  bool tanh_gelu = false;
  bool class_token = false;
  bool layer_scale = false;
  bool final_norm = true;
};

}  // namespace halftune
