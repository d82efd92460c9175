#pragma once

#include "export/merging.h"
#include "tasks/text/text_model.h"

// The forms in which a language model is written with its adapters added. Each throws RunError.
namespace halftune {

// A transformers folder.
void write_merged_folder(const MergeRequest& request, const TextModel& model, Merge& merge);

}  // namespace halftune
