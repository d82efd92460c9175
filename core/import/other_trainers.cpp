#include <array>
#include <set>
#include <string>

#include "base/error.h"
#include "import/readers.h"

namespace halftune {
namespace {

struct OtherTrainer {
  std::string_view settings;
  std::string_view signs;  // keys that neither sd-scripts nor OneTrainer has
  bool trains_text = true;
};

// The more particular first.
constexpr std::array<OtherTrainer, 8> other_trainers = {{
    {"LLaMA-Factory's settings",
     "finetuning_type cutoff_len lora_target train.training_stage top.finetuning_type"},
    {"axolotl's settings", "sequence_len sample_packing lora_target_linear val_set_size lora_model_dir"},
    {"torchtune's settings", "_component_ lora_attn_modules"},
    {"MLX's settings", "lora_parameters fine_tune_type steps_per_report"},
    {"SimpleTuner's settings", "data_backend_config model_family", false},
    {"diffusion-pipe's settings", "micro_batch_size_per_gpu pipeline_stages", false},
    {"the settings of a diffusers script", "instance_data_dir instance_prompt caption_column", false},
    {"a Hugging Face trainer's settings",
     "model_name_or_path per_device_train_batch_size max_seq_length dataset_text_field lora_r "
     "micro_batch_size "
     "base_model chat_template"},
}};

}  // namespace

void refuse_other_trainers(const std::set<std::string>& names) {
  for (const OtherTrainer& trainer : other_trainers) {
    for (const std::string& sign : split(trainer.signs, ' ')) {
      if (!names.contains(sign)) continue;
      throw InputError(
          "holds ", trainer.settings, trainer.trains_text ? " for a language model" : "", ", as its key ",
          sign, " shows. Only kohya's, ai-toolkit's and OneTrainer's can be imported. ",
          "Start a project with halftune init, and set its adapter.rank and train.learning_rate.");
    }
  }
}

void refuse_other_trainers(const KeyScope& keys) {
  std::set<std::string> names;
  for (const auto& named : keys.keys()) {
    const std::string name = replace_all(named.first, "--", "");
    names.insert({name, name.substr(name.rfind('.') + 1), name.substr(0, name.find('.'))});
  }
  refuse_other_trainers(names);
}

std::set<std::string> yaml_names(std::string_view text) {
  std::set<std::string> names;
  for (const std::string& line : split(text, '\n')) {
    const std::size_t start = line.find_first_not_of(" \t-");
    const std::size_t colon = line.find(':');
    if (colon != std::string::npos && start < colon) names.insert(line.substr(start, colon - start));
  }
  return names;
}

}  // namespace halftune
