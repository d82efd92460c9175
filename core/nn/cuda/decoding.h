#pragma once

#include "nn/cuda/arguments.h"

namespace halftune::cuda {

enum class Coding : int { int8, fp8, nf4 };

inline constexpr float int8_limit = 127;
inline constexpr float fp8_limit = 448;
inline constexpr float least_peak = 1e-35F;  // stands in for that of a group of zeros

// A quantised weight, as nn/storage/quantised.h describes it.
struct Codes {
  Pointer<unsigned char> bytes;
  Pointer<float> scales;
  Coding coding;
  float nf4_levels[16];
};

// So many packs make a thread's loads that are under way together.
inline constexpr int code_packs_at_once = 4;

struct DecodingArguments {
  Codes codes;
  Array values;
  int group;  // of values that share a scale
  Index packs;
};

struct FewTokensArguments {
  Codes weight;
  Array input, bias, output;  // contiguous. There may be no bias.
  int tokens;
  int inputs;  // a multiple of a pack
  int outputs;
};

}  // namespace halftune::cuda
