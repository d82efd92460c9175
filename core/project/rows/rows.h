#pragma once

#include "project/schema.h"

// The schema's rows, in the order of the project file.
namespace halftune {

inline constexpr double most_steps = 1e9;
inline constexpr double most_tokens = 1 << 20;
inline constexpr Range image_side{.low = 16, .high = 4096, .multiple_of = 8};
inline constexpr Range seeds{0, 1e18};  // leaves room to add a prompt's number

std::vector<Setting> input_rows();     // the top of the file, model, dataset
std::vector<Setting> method_rows();    // adapter, controlnet, embedding
std::vector<Setting> training_rows();  // train, precision
std::vector<Setting> result_rows();    // cache, checkpoint, validation, preview, output

}  // namespace halftune
