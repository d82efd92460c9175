#include "import/onetrainer.h"

#include <optional>
#include <string>
#include <vector>

#include "base/strings.h"
#include "import/config_file.h"
#include "import/report.h"

namespace halftune {
namespace {

constexpr std::string_view other_method = "It belongs to a method or an optimizer that is not chosen.";

const FamilySpec& onetrainer_family(const KeyScope& keys) {
  const SourceKey version = keys["__version"];
  if (version && version.number() < 2)
    version.refuse("of an early OneTrainer. Load and save it in a newer one.");
  version.unused("It is the version of the file's format.");

  const SourceKey type = keys["model_type"];
  type.carried("model.path");
  if (type.equals("FLUX_2") && keys["base_model_name"].lower().find("flux.2-dev") != std::string::npos)
    keys["base_model_name"].refuse("not klein, the FLUX.2 that Halftune trains.");
  if (const FamilySpec* family = family_called(&FamilySpec::onetrainer_types, type.text())) return *family;
  type.refuse(concat("not plain ", family_titles(Medium::images), ", the models that Halftune trains."));
}

TaskKind onetrainer_task(const KeyScope& keys) {
  const SourceKey method = keys["training_method"];
  method.carried("task");
  if (method.equals("LORA")) return TaskKind::lora;
  keys.unused("peft_type lora_* dropout_probability bundle_additional_embeddings", other_method);
  if (method.equals("FINE_TUNE")) return TaskKind::full;
  if (method.equals("EMBEDDING")) return TaskKind::embedding;
  method.refuse("none of LORA, FINE_TUNE and EMBEDDING, the methods that Halftune has.");
}

void settle_onetrainer_rest(const KeyScope& keys) {
  if (!keys["validation"].flag()) keys.unused("validate_after*", "Validation is off.");
  if (keys.under("additional_embeddings").keys().empty()) {
    keys.unused("embedding_* preserve_embedding_norm bundle_additional_embeddings",
                "No embedding is trained.");
  }
  constexpr std::string_view one_loss = "Halftune has one unscaled loss, train.loss.";
  constexpr std::string_view even_timesteps = "Halftune draws timesteps evenly.";
  keys.settle(
      {{"mse_strength", one_loss, "1"},
       {"mae_strength log_cosh_strength huber_strength", one_loss},
       {"loss_scaler", one_loss, "NONE"},
       {"loss_weight_fn", "Halftune weights the loss only by train.min_snr_gamma.", "CONSTANT"},
       {"learning_rate_scaler", "Halftune does not scale the rate with the batch size.", "NONE"},
       {"timestep_distribution", even_timesteps, "UNIFORM"},
       {"timestep_shift", even_timesteps, "1"},
       {"validat*", "Halftune takes validation images from the datasets, with validation.share."},
       {"additional_embeddings.*", "Halftune trains one embedding at a time, as a task of its own."},
       {"debug_* workspace_dir cache_dir tensorboard* samples_to_tensorboard sample_*_format cloud.* "
        "secrets.* "
        "*_caching *_threads clear_cache_before_training prefetch_next_batch enable_autocast_cache *_device "
        "device_indexes multi_gpu *gradient_reduce* *offload* compile attention_mechanism only_cache "
        "include_train_config prevent_overwrites backup_before_save save_filename_prefix "
        "fallback_train_dtype *.gradient_checkpointing",
        housekeeping}});
  keys.unused(
      "*weight_dtype *.include *.train_embedding *.attention_mask *.guidance_scale vae.* unet.model_name "
      "unet.dropout_probability *_sequence_length vb_loss_strength frames",
      "It does nothing in this training.");
}

}  // namespace

bool is_switched_off(const KeyScope& table) {
  const bool off = table["enabled"] && !table["enabled"].flag();
  if (off) table.unused("*", "That entry is not enabled.");
  return off;
}

std::vector<KeyScope> onetrainer_list(Draft& draft, KeyScope& keys, const std::string& list,
                                      const std::string& file_key) {
  const SourceKey name = keys[file_key];
  if (!keys.under(list).keys().empty()) {
    name.unused(concat("The ", list, " are in this file."));
  } else if (const std::optional<fs::path> file = draft.find(name)) {
    add_file_keys(keys, list, *file);
    name.carried(list == "samples" ? "preview.prompts" : "dataset.path");
  } else {
    name.dropped("That file was not found. Put it beside this one, and import again.");
  }
  return keys.tables_of(list);
}

void read_onetrainer(Draft& draft, KeyScope keys) {
  keys.rename({{"lora_layers", "layer_filter"},
               {"lora_layer_preset", "layer_filter_preset"},
               {"lora_layers_regex", "layer_filter_regex"},
               {"save_after", "save_every"},
               {"save_after_unit", "save_every_unit"},
               {"latent_caching", "image_caching"}});
  keys.add_defaults({{"training_method", "FINE_TUNE"},
                     {"peft_type", "LORA"},
                     {"model_type", "STABLE_DIFFUSION_15"},
                     {"train_dtype", "FLOAT_16"},
                     {"output_dtype", "FLOAT_32"},
                     {"learning_rate", "3e-6"},
                     {"learning_rate_scheduler", "CONSTANT"},
                     {"learning_rate_warmup_steps", "200"},
                     {"loss_weight_strength", "5"},
                     {"huber_delta", "1"},
                     {"epochs", "100"},
                     {"resolution", "512"},
                     {"lora_rank", "16"},
                     {"lora_alpha", "1"},
                     {"layer_filter_preset", "full"},
                     {"backup_after_unit", "MINUTE"},
                     {"tensorboard", "true"}});
  const TaskKind task = draft.settings.task = onetrainer_task(keys);
  const FamilySpec& family = onetrainer_family(keys);
  TextList text_encoders;
  if (family.flow) {
    arrange_onetrainer_transformer(keys);
  } else {
    text_encoders.emplace_back("text_encoder");
  }
  keys.rename({{"unet.gradient_checkpointing", "gradient_checkpointing"}});
  keys.add_defaults({{"unet.train", "true"}});
  if (family.name == "sdxl") text_encoders.emplace_back("text_encoder_2");
  for (const std::string& name : text_encoders) {
    keys.add_defaults({{(name + ".train").c_str(), "true"},
                       {(name + ".stop_training_after").c_str(), "30"},
                       {(name + ".stop_training_after_unit").c_str(), "EPOCH"}});
  }
  if (family.name != "sdxl") keys.unused("text_encoder_2*", "This model has no such part.");
  keys.unused("prior.* *transformer.* text_encoder_[34]* effnet_encoder.* decoder*",
              "This model has no such part.");
  if (!family.flow) keys.unused("quantization.*", "This model has no such part.");
  if (task == TaskKind::lora) take_onetrainer_adapter(draft, keys);
  keys.unused("oft_* dora_oft coft_eps lokr_* optimizer_defaults.*", other_method);
  if (task != TaskKind::embedding) {
    keys.unused("embedding.* embeddings.* embedding_weight_dtype token_count initial_embedding_text",
                other_method);
    take_onetrainer_parts(draft, keys, text_encoders);
  }

  take_onetrainer_model(draft, keys, family);
  if (task == TaskKind::lora) {
    draft.copy(keys["lora_alpha"], "adapter.alpha");
    draft.copy(keys["dropout_probability"], "adapter.dropout");
    draft.copy_path(keys["lora_model_name"], "adapter.init_from");
    take_layer_filter(draft, keys);
  } else if (task == TaskKind::full) {
    keys.settle({{"layer_filter*", "Halftune trains every layer in a full fine-tune.", "full|false"}});
  } else {
    take_onetrainer_embedding(draft, keys);
  }
  take_onetrainer_ema(draft, keys);
  take_onetrainer_optimizer(draft, keys);
  take_onetrainer_schedule(draft, keys);
  take_onetrainer_loss(draft, keys);
  if (family.flow) take_onetrainer_timesteps(draft, keys);
  read_onetrainer_concepts(draft, keys);
  take_onetrainer_output(draft, keys);
  settle_onetrainer_rest(keys);
}

}  // namespace halftune
