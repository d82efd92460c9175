#include "formats/peft_options.h"

#include <algorithm>
#include <cmath>

#include "base/bounded_json.h"
#include "base/error.h"
#include "formats/config_ledger.h"

namespace halftune {
namespace {

using nlohmann::json;

constexpr const char* understood_peft_options =
    // These are read.
    "peft_type base_model_name_or_path lora_alpha alpha_pattern use_rslora init_lora_weights "
    // The tensors show what these chose.
    "r rank_pattern target_modules exclude_modules layers_to_transform layers_pattern modules_to_save bias "
    "ensure_weight_tying "
    // These change nothing about a trained adapter of linear layers and convolutions.
    "task_type revision peft_version auto_mapping inference_mode runtime_config lora_dropout fan_in_fan_out "
    "merge_weights "
    // These serve another option, which is judged itself.
    "megatron_core qalora_group_size eva_config loftq_config corda_config astra_config lora_ga_config";

// The others, such as PiSSA, take the adapter's first values out of the base model's weights.
bool leaves_base_alone(const json& start) {
  constexpr std::array methods = {"gaussian", "eva", "orthogonal", "mica", "nora"};
  return start.is_null() || start.is_boolean() ||
         (start.is_string() && std::ranges::count(methods, ascii_lower(start)) > 0);
}

void require_understood(const json& config) {
  if (const json start = config.value("init_lora_weights", json()); !leaves_base_alone(start)) {
    throw InputError(
        "init_lora_weights = ", start.dump(),
        " is not known to leave the base model as it was. Convert the adapter to a plain LoRA with ",
        "PEFT first.");
  }
  for (const std::string& key : unknown_keys(config, understood_peft_options)) {
    const json& value = config[key];
    // PEFT writes every option, and those that are off are false or empty.
    if (value == false || (value.is_structured() && value.empty())) continue;
    throw InputError(key, " = ", value.dump(),
                     " is not supported. Use a plain LoRA adapter, or merge this one ",
                     "into its model with PEFT and train on the result.");
  }
}

}  // namespace

PeftOptions::PeftOptions(std::string_view text, const std::string& prefix) {
  const json whole = parse_bounded_json(text);
  for (const auto& [key, value] : whole.items()) {
    if (key.starts_with(prefix)) config_[key.substr(prefix.size())] = value;
  }
  // diffusers knows no other type, and need not say so.
  if (const json type = config_.value("peft_type", prefix.empty() ? json() : json("LORA")); type != "LORA") {
    throw InputError("its peft_type is ", type.dump(), ". Use a LoRA adapter.");
  }
  require_understood(config_);

  constexpr std::size_t longest_pattern = 500;
  const auto patterns =
      nlohmann::ordered_json::parse(text).value(prefix + "alpha_pattern", nlohmann::ordered_json());
  for (const auto& [pattern, alpha] : patterns.items()) {
    try {
      if (pattern.size() > longest_pattern) throw std::regex_error(std::regex_constants::error_space);
      alphas_.emplace_back(std::regex("(.*\\.)?(" + pattern + ")"), alpha.get<double>());
    } catch (const std::regex_error&) {
      throw InputError("the alpha_pattern \"", pattern, "\" cannot be read. Write module paths there.");
    }
  }
}

double PeftOptions::alpha_of(const std::string& path, std::int64_t rank) const {
  if (config_.empty()) return static_cast<double>(rank);
  const auto rule =
      std::ranges::find_if(alphas_, [&](const auto& entry) { return std::regex_match(path, entry.first); });
  const double alpha = rule == alphas_.end() ? config_.value("lora_alpha", 8.0) : rule->second;
  return config_.value("use_rslora", json()) == true ? alpha * std::sqrt(rank) : alpha;
}

std::string PeftOptions::base_model() const {
  const json base = config_.value("base_model_name_or_path", json());
  return base.is_string() ? base.get<std::string>() : "";
}

}  // namespace halftune
