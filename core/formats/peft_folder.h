#pragma once

#include <nlohmann/json.hpp>

#include <regex>

#include "base/choices.h"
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

// PEFT's configuration, as adapter_config.json and the metadata of diffusers' LoRAs hold it.
class PeftOptions {
 public:
  // Takes the keys that have the prefix. Throws InputError, with no path in it, for an option that is not
  // understood, and the JSON library's errors.
  explicit PeftOptions(std::string_view text, const std::string& prefix = "");

  // Such that the scale is alpha / rank. The path is as the adapter's own keys spell it.
  double alpha_of(const std::string& path, std::int64_t rank) const;

  // Of a module whose tensors show no rank. Without options it is 1, as in LyCORIS.
  double scale_of(const std::string& path) const;

  // Throws InputError if there are options, and they are for another kind.
  void require_kind(AdapterType type) const;

  std::string base_model() const;

 private:
  using Patterns = std::vector<std::pair<std::regex, double>>;

  nlohmann::json config_ = nlohmann::json::object();
  AdapterType type_ = AdapterType::lora;
  Patterns alphas_, ranks_;  // the first that matches the end of a path counts
};

}  // namespace halftune
