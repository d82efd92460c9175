#pragma once

#include "adapters/kind.h"
#include "formats/peft_folder.h"

// A language model's adapter as PEFT keeps it. A module path is transformers' own, such as
// "model.layers.0.self_attn.q_proj".
namespace halftune {

struct PeftAdapter {
  fs::path folder;
  AdapterModules modules;
  TensorTable copies;  // of the model's own tensors, by their names there: a trained head, say
  Metadata metadata;
  std::string base_model;
};

// Throws InputError for an option or a kind of tensor that is not understood.
PeftAdapter read_peft_folder(const fs::path& path);

}  // namespace halftune
