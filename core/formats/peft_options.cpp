#include <algorithm>
#include <cmath>

#include "base/bounded_json.h"
#include "base/error.h"
#include "formats/config_ledger.h"
#include "formats/peft_folder.h"

namespace halftune {
namespace {

using nlohmann::json;

constexpr const char* understood_peft_options =
    // These are read.
    "peft_type base_model_name_or_path lora_alpha alpha alpha_pattern r rank_pattern use_rslora "
    "init_lora_weights use_dora "
    // The tensors show what these chose.
    "target_modules exclude_modules layers_to_transform layers_pattern modules_to_save bias "
    "ensure_weight_tying decompose_both decompose_factor use_effective_conv2d "
    // These change nothing about a trained adapter of linear layers and convolutions.
    "task_type revision peft_version auto_mapping inference_mode runtime_config lora_dropout fan_in_fan_out "
    "merge_weights init_weights rank_dropout rank_dropout_scale module_dropout "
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

auto patterns_at(std::string_view text, const std::string& key) {
  constexpr std::size_t longest_pattern = 500;
  std::vector<std::pair<std::regex, double>> rules;
  const auto patterns = nlohmann::ordered_json::parse(text).value(key, nlohmann::ordered_json());
  for (const auto& [pattern, value] : patterns.items()) {
    try {
      if (pattern.size() > longest_pattern) throw std::regex_error(std::regex_constants::error_space);
      rules.emplace_back(std::regex("(.*\\.)?(" + pattern + ")"), value.get<double>());
    } catch (const std::regex_error&) {
      throw InputError("the ", key, " \"", pattern, "\" cannot be read. Write module paths there.");
    }
  }
  return rules;
}

double value_for(const std::string& path, const std::vector<std::pair<std::regex, double>>& rules,
                 double usual) {
  const auto rule =
      std::ranges::find_if(rules, [&](const auto& entry) { return std::regex_match(path, entry.first); });
  return rule == rules.end() ? usual : rule->second;
}

}  // namespace

PeftOptions::PeftOptions(std::string_view text, const std::string& prefix) {
  const json whole = parse_bounded_json(text);
  for (const auto& [key, value] : whole.items()) {
    if (key.starts_with(prefix)) config_[key.substr(prefix.size())] = value;
  }
  // diffusers knows no other type, and need not say so.
  const json type = config_.value("peft_type", prefix.empty() ? json() : json("LORA"));
  const auto known = parse_choice<AdapterType>(type.is_string() ? ascii_lower(type.get<std::string>()) : "");
  if (!known) throw InputError("its peft_type is ", type.dump(), ". Use a LoRA, LoKr or LoHa adapter.");
  type_ = config_.value("use_dora", json()) == true ? AdapterType::dora : *known;
  require_understood(config_);
  alphas_ = patterns_at(text, prefix + "alpha_pattern");
  if (type_ == AdapterType::lokr) ranks_ = patterns_at(text, prefix + "rank_pattern");
}

double PeftOptions::alpha_of(const std::string& path, std::int64_t rank) const {
  if (config_.empty()) return static_cast<double>(rank);
  const double alpha = value_for(path, alphas_, config_.value("lora_alpha", config_.value("alpha", 8.0)));
  return config_.value("use_rslora", json()) == true ? alpha * std::sqrt(rank) : alpha;
}

double PeftOptions::scale_of(const std::string& path) const {
  return config_.empty() ? 1 : alpha_of(path, 1) / value_for(path, ranks_, config_.value("r", 8.0));
}

void PeftOptions::require_kind(AdapterType type) const {
  if (config_.empty() || type == type_) return;
  throw InputError("its tensors are of the kind ", name_of(type), ", but its peft_type and use_dora say ",
                   name_of(type_), ". Download it again.");
}

std::string PeftOptions::base_model() const {
  const json base = config_.value("base_model_name_or_path", json());
  return base.is_string() ? base.get<std::string>() : "";
}

}  // namespace halftune
