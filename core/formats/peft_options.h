#pragma once

#include <nlohmann/json.hpp>

#include <regex>

namespace halftune {

// PEFT's LoraConfig, as adapter_config.json and the metadata of diffusers' LoRAs hold it.
class PeftOptions {
 public:
  // Takes the keys that have the prefix. Throws InputError, with no path in it, for an option that is not
  // understood, and the JSON library's errors.
  explicit PeftOptions(std::string_view text, const std::string& prefix = "");

  // Such that the scale is alpha / rank. The path is as the adapter's own keys spell it.
  double alpha_of(const std::string& path, std::int64_t rank) const;

  std::string base_model() const;

 private:
  nlohmann::json config_ = nlohmann::json::object();
  std::vector<std::pair<std::regex, double>> alphas_;  // the first that matches the end of a path counts
};

}  // namespace halftune
