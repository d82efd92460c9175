#pragma once

#include <optional>

#include "import/draft.h"

// sd-scripts takes a training file and a dataset file on its command line, so neither need name the other.
namespace halftune {

// Besides learning_rate, which any trainer may have.
bool has_kohya_options(const KeyScope& options);
bool is_dataset_file(const KeyScope& keys);

// The only dataset file beside a training file that names no images. Any other there is named in a warning.
std::optional<fs::path> unnamed_dataset_file(Draft& draft, const KeyScope& options);

// Warns of the training files beside a dataset file.
void name_training_files(Draft& draft);

}  // namespace halftune
