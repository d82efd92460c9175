#pragma once

#include "base/model_files.h"
#include "formats/lora_file.h"

// A language model's LoRA as PEFT keeps it. A module path is transformers' own, such as
// "model.layers.0.self_attn.q_proj".
namespace halftune {

inline constexpr const char* chat_template_name = "chat_template.jinja";
inline constexpr const char* peft_prefix = "base_model.model.";

struct PeftAdapter {
  fs::path folder;
  std::map<std::string, StoredLora> modules;
  TensorTable copies;  // of the model's own tensors, by their names there: a trained head, say
  Metadata metadata;
  std::string base_model;
};

// An adapter may be named by its folder, or by its configuration or weights.
fs::path peft_folder_of(const fs::path& path);

// Throws InputError for an option or a kind of tensor that is not understood.
PeftAdapter read_peft_folder(const fs::path& path);

}  // namespace halftune
