#include "formats/peft_folder.h"

#include <cmath>
#include <regex>

#include "base/bounded_json.h"
#include "formats/model_layouts.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

using nlohmann::json;

void refuse_variants(const json& config) {
  if (const json type = config.value("peft_type", json()); type != "LORA") {
    throw InputError("its peft_type is ", type.dump(), ". Use a LoRA adapter.");
  }
  for (const char* key : {"use_dora", "use_qalora", "lora_bias", "modules_to_save", "layer_replication",
                          "target_parameters", "trainable_token_indices", "alora_invocation_tokens"}) {
    const json value = config.value(key, json());
    if (value.empty() || value == false) continue;
    throw InputError(key, " = ", value.dump(),
                     " is not supported. Use a plain LoRA adapter, or merge this one ",
                     "into its model with PEFT and train on the result.");
  }
  const json start = config.value("init_lora_weights", json());
  for (const char* method : {"pissa", "olora", "loftq", "corda"}) {
    if (!start.is_string() || !ascii_lower(start).starts_with(method)) continue;
    throw InputError("init_lora_weights = ", start.dump(),
                     " changes the base model too. Convert the adapter ", "to a plain LoRA with PEFT first.");
  }
}

// The first pattern that matches the end of a path gives its alpha, so their order in the file counts.
class AlphaRules {
 public:
  AlphaRules(const fs::path& file, const json& config)
      : usual_(config.value("lora_alpha", 8.0)), stabilised_(config.value("use_rslora", json()) == true) {
    constexpr std::size_t longest_pattern = 500;
    const auto ordered = nlohmann::ordered_json::parse(read_file(file));
    const auto patterns = ordered.value("alpha_pattern", nlohmann::ordered_json());
    for (const auto& [pattern, alpha] : patterns.items()) {
      try {
        if (pattern.size() > longest_pattern) throw std::regex_error(std::regex_constants::error_space);
        patterns_.emplace_back(std::regex("(.*\\.)?(" + pattern + ")"), alpha.get<double>());
      } catch (const std::regex_error&) {
        throw InputError("the alpha_pattern \"", pattern, "\" cannot be read. Write module paths there.");
      }
    }
  }

  // Such that the scale is alpha / rank.
  double alpha_of(const std::string& path, std::int64_t rank) const {
    const auto rule = std::ranges::find_if(
        patterns_, [&](const auto& entry) { return std::regex_match(path, entry.first); });
    return (rule == patterns_.end() ? usual_ : rule->second) * (stabilised_ ? std::sqrt(rank) : 1);
  }

 private:
  double usual_;
  bool stabilised_;
  std::vector<std::pair<std::regex, double>> patterns_;
};

std::map<std::string, StoredLora> paired_matrices(const TensorTable& tensors) {
  constexpr std::size_t longest_name = 200;
  std::map<std::string, StoredLora> modules;
  for (const auto& [key, tensor] : tensors) {
    // A state saved straight from a model keeps the adapter's name.
    std::string name = replace_all(key, ".default.weight", ".weight");
    if (name.starts_with(peft_prefix)) name.erase(0, std::string_view(peft_prefix).size());
    const bool down = name.ends_with(".lora_A.weight");
    if ((!down && !name.ends_with(".lora_B.weight")) || name.size() > longest_name) {
      throw InputError("holds ", key,
                       ", which is no LoRA matrix of a block. Use an adapter that leaves biases, ",
                       "embeddings and lm_head alone, or merge this one into its model with PEFT.");
    }
    StoredLora& module = modules[name.substr(0, name.rfind(".lora_"))];
    (down ? module.down : module.up) = tensor;
  }
  if (modules.empty()) throw InputError("holds no tensors: it was saved wrongly. Use another copy of it.");
  for (const auto& [path, module] : modules) {
    if (module.down.shape.size() == 2 && module.up.shape.size() == 2 && module.down.shape[0] > 0) continue;
    throw InputError("a matrix of ", path, " is missing or empty. Download the adapter again.");
  }
  return modules;
}

}  // namespace

fs::path peft_folder_of(const fs::path& path) {
  const bool is_part = !fs::is_directory(path) && path.filename().string().starts_with("adapter_");
  return is_part ? fs::absolute(path).parent_path() : path;
}

PeftAdapter read_peft_folder(const fs::path& path) {
  if (!fs::exists(path)) throw InputError(path.string(), ": the adapter does not exist. Check the path.");
  PeftAdapter adapter{peft_folder_of(path)};
  const fs::path config_file = adapter.folder / peft_config_name;
  if (std::error_code absent; !fs::exists(config_file, absent)) {
    throw InputError(path.string(), ": is not a PEFT adapter. A language model takes a folder that holds ",
                     peft_config_name, path.extension() == ".gguf" ? "; export the step as peft." : ".");
  }
  const json config = read_json(config_file);
  blaming(config_file, [&] { refuse_variants(config); });
  const AlphaRules alphas = blaming(config_file, [&] { return AlphaRules(config_file, config); });

  fs::path weights = adapter.folder / peft_weights_name;
  if (!fs::exists(weights) && !fs::exists(weights.replace_extension(".bin"))) {
    throw InputError(adapter.folder.string(), ": has no ", peft_weights_name,
                     ", nor the same as a .bin file. ", "Download the adapter's weights.");
  }
  const TensorFile file = read_tensor_file(weights);
  adapter.modules = blaming(weights, [&] { return paired_matrices(file.tensors); });
  for (auto& [name, module] : adapter.modules) module.alpha = alphas.alpha_of(name, module.down.shape[0]);
  adapter.metadata = file.metadata;
  if (const json base = config.value("base_model_name_or_path", json()); base.is_string()) {
    adapter.base_model = base;
  }
  return adapter;
}

}  // namespace halftune
