#pragma once

#include "base/files.h"
#include "base/model_files.h"

namespace halftune {

inline constexpr const char* chat_template_name = "chat_template.jinja";
inline constexpr const char* peft_prefix = "base_model.model.";

// An adapter may be named by its folder, or by its configuration or weights.
inline fs::path peft_folder_of(const fs::path& path) {
  const bool is_part = !fs::is_directory(path) && path.filename().string().starts_with("adapter_");
  return is_part ? fs::absolute(path).parent_path() : path;
}

}  // namespace halftune
