#pragma once

#include "nn/cuda/arguments.h"

// The update of all the trainables at once. Tables in the GPU's memory say which blocks take which tensor.
namespace halftune::cuda {

inline constexpr int update_threads = 256;

// A block takes so many of one tensor's values.
inline constexpr int chunk_size = 4 * update_threads * pack_size;

// Of eight-bit moments: the values that share a scale, and the levels that a byte picks from.
inline constexpr int coded_length = warp_size * pack_size;
inline constexpr int level_count = 256;

// Where Adafactor's matrix has no more rows than this, their mean is found wherever it is needed.
inline constexpr int few_rows = 8;

inline constexpr double first_distance = 1e-6;

struct CodedMoment {
  Pointer<unsigned char> codes;
  Pointer<float> scales;
};

// A trainable, with whatever state its optimizer keeps.
struct UpdatedTensor {
  Index first_block;
  Index count;
  float rate_factor;
  Pointer<float> values, mean, square;
  CodedMoment coded_mean, coded_square;
  Pointer<float> start, drift;
  int height, width;  // of each of its matrices
  Pointer<float> rows, columns;
  Pointer<float> row_means;  // one for each matrix, or null if they have few rows
};

// Means along one dimension of a tensor. The values of a line lie `stride` apart.
struct LineMeans {
  Index first_block;
  int tensor;
  Pointer<float> source;  // if null, the gradient's squares are averaged, and join the target's moving mean
  Pointer<float> target;
  unsigned lines, length, stride;
  unsigned sharing;  // the threads of a line, a power of two
};

// What the host knows of an update.
struct UpdateSchedule {
  double learning_rate;
  float unscale;
  float mean_correction, root_correction;  // Adam's, of its bias
  float novelty;                           // the weight of Adafactor's new squares
  float average_weight;
  bool presumes;
};

// What the GPU finds out.
struct UpdateFigures {
  float norm, skipped, effective_rate;
  float hopeless;         // skipped, and no lower loss scale would help
  float gradient_factor;  // unscales and clips
  float prodigy_rate, prodigy_epsilon, prodigy_kept;
};

struct UpdateArguments {
  Pointer<UpdatedTensor> tensors;
  Pointer<Pointer<float>> gradients;  // of each tensor. One that has none is left alone.
  int tensor_count;
  Index chunks;
  Pointer<UpdateSchedule> schedule;
  Pointer<UpdateFigures> figures;
  Pointer<float> chunk_sums;  // two for each chunk, a run of the first and then of the second
  double beta1, beta2, weight_decay;

  Pointer<float> levels;  // the mean's, and then the square's. Null if no moment is coded.

  Pointer<LineMeans> line_means;
  int line_means_count;
  Pointer<float> direction_sizes;  // of each tensor

  Pointer<double> distance, alignment, updates;
  Pointer<double> totals;  // of the alignments and of the drifts
  double prodigy_coefficient;

  Pointer<float> loss;
  float clip_norm;
  Pointer<Pointer<float>> averages;
};

}  // namespace halftune::cuda
