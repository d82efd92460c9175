#include <fnmatch.h>

#include <algorithm>
#include <string>

#include "base/strings.h"
#include "import/readers.h"

// sd-scripts has a script for each task, and its files do not say which they are for.
namespace halftune {
namespace {

bool has_key_like(const KeyScope& keys, const char* pattern, bool must_be_on = false) {
  return std::ranges::any_of(keys.keys(), [&](const auto& named) {
    return ::fnmatch(pattern, named.first.c_str(), 0) == 0 && (!must_be_on || named.second.is_on());
  });
}

// Without masked_loss, only a ControlNet's scripts take them.
bool names_controls(const KeyScope& keys) {
  return has_key_like(keys, "*conditioning_data_dir", true) && !keys["masked_loss"].flag();
}

void refuse_other_training(const KeyScope& keys) {
  for (const char* name : {"flux1_checkbox", "sd3_checkbox"}) {
    if (keys[name].flag())
      keys[name].refuse(concat("for FLUX.1 or SD3. Halftune trains ", family_titles(Medium::images), "."));
  }
  const bool is_lllite = keys["network_dim"] && !keys["network_module"] && names_controls(keys);
  if (const SourceKey sign = keys[is_lllite ? "network_dim" : "cond_emb_dim"]) {
    sign.refuse(
        "for ControlNet-LLLite. Halftune trains whole ControlNets: remove that key to import the rest.");
  }
}

void take_kohya_embedding(Draft& draft, KeyScope& keys) {
  draft.copy(keys["token_string"], "embedding.token");
  draft.copy_path(keys["weights"], "adapter.init_from");
  if (keys["weights"])
    return keys.unused("init_word num_vectors_per_token", "The embedding starts from weights.");
  draft.copy(keys["init_word"], "embedding.start_word");
  draft.copy(keys["num_vectors_per_token"], "embedding.vectors");
}

void take_kohya_controlnet(Draft& draft, const KeyScope& keys) {
  draft.copy_path(keys.first_on("controlnet_model_name_or_path controlnet_model_path"), "adapter.init_from");
  const SourceKey rate = keys["control_net_lr"];
  rate&& rate.number() == keys["learning_rate"].number()
      ? rate.carried("train.learning_rate")
      : rate.dropped("Halftune has one rate for the whole ControlNet, which is learning_rate.");
}

// train_db.py trains the text encoder unless it is told to stop, and the other scripts only on request.
void take_whole_text_encoders(Draft& draft, KeyScope& keys, ConfigKind kind) {
  const bool is_gui = kind == ConfigKind::kohya_gui;
  const SourceKey stop = keys["stop_text_encoder_training"];
  const SourceKey first = keys[draft.is_sdxl() ? "learning_rate_te1" : "learning_rate_te"];
  const SourceKey second = draft.is_sdxl() ? keys["learning_rate_te2"] : first;
  SourceKey cause = keys["train_text_encoder"];
  bool trains = cause.flag();
  if (!cause && draft.is_sdxl()) {
    trains = is_gui && (first.is_on() || second.is_on());
  } else if (!cause && !keys["in_json"]) {
    // The GUI writes 0 for what it does not pass on.
    trains = !stop || stop.number() > 0 || (is_gui && stop.number() == 0);
    cause = trains ? SourceKey() : stop;
    const bool is_at_the_end = is_gui && stop.number() >= 100;
    if (trains && !is_at_the_end) stop.dropped_if_on("Halftune trains the text encoder to the end.");
  }
  if (trains && !is_gui && first.equals("0") && second.equals("0")) {
    trains = false;
    second.carried("adapter.text_encoder");
    cause = first;
  }
  draft.set(cause, "adapter.text_encoder", trains);

  const SourceKey rate = first.equals("0") ? second : first;
  if (rate.is_on()) keys.put("text_encoder_lr", rate);
  const auto rate_of = [&](SourceKey key) { return (key ? key : keys["learning_rate"]).number(); };
  for (const SourceKey& key : {first, second}) {
    if (!trains || !draft.is_sdxl()) break;
    if (rate_of(key) != rate_of(rate)) {
      (key ? key : rate).dropped("Halftune trains both text encoders, at one rate.");
    } else if (key.name() != rate.name()) {
      key.carried("train.text_encoder_learning_rate");
    }
  }
  keys.unused("learning_rate_te* train_text_encoder", "That text encoder is not trained.");
  keys.settle({{"block_lr", "Halftune has one rate for all blocks."}});
}

}  // namespace

TaskKind kohya_task(KeyScope& keys, ConfigKind kind) {
  refuse_other_training(keys);
  if (kind == ConfigKind::lora_metadata || keys.has_any("network_module network_dim LoRA_type"))
    return TaskKind::lora;
  if (keys.has_any("token_string num_vectors_per_token init_word")) return TaskKind::embedding;
  if (keys.has_any("controlnet_model_name_or_path controlnet_model_path control_net_lr"))
    return TaskKind::controlnet;
  if (keys.has_any("train_text_encoder") || has_key_like(keys, "learning_rate_te*")) return TaskKind::full;
  if (has_key_like(keys, "network_*") || keys.has_any("unet_lr text_encoder_lr")) return TaskKind::lora;
  if (names_controls(keys)) return TaskKind::controlnet;
  if (kind == ConfigKind::kohya_gui || keys.has_any("stop_text_encoder_training no_token_padding block_lr")) {
    return TaskKind::full;
  }
  keys.add_defaults({{"network_module", "networks.lora"}});
  keys["network_module"].approximated(
      "No key shows which script this is for, so it is taken for a LoRA. For a full fine-tune, add "
      "train_text_encoder = true or false, and import again.");
  return TaskKind::lora;
}

void read_kohya_task(Draft& draft, KeyScope& keys, ConfigKind kind) {
  const TaskKind task = draft.settings.task;
  if (task == TaskKind::embedding) take_kohya_embedding(draft, keys);
  if (task == TaskKind::controlnet) take_kohya_controlnet(draft, keys);
  if (task == TaskKind::full) take_whole_text_encoders(draft, keys, kind);
  const SourceKey format = keys["save_model_as"];
  if (task == TaskKind::controlnet) format.dropped("Halftune writes a ControlNet as a diffusers folder.");
  if (task == TaskKind::full && format) {
    draft.translate(
        format, "output.format",
        {{"safetensors", "single_file"}, {"diffusers", "diffusers"}, {"diffusers_safetensors", "diffusers"}});
  }
}

void take_kohya_templates(Draft& draft, const KeyScope& keys) {
  const std::string token = draft.settings.embedding.token;
  const SourceKey key = keys.first_on("use_object_template use_style_template template");
  if (token.empty() || !key) return;
  if (key.equals("caption")) return key.carried("dataset.path");
  for (std::size_t index = 0; index < draft.settings.datasets.size(); ++index) {
    const std::string& trigger = draft.settings.datasets[index].trigger;
    if (trigger.find(token) != std::string::npos) continue;
    draft.set(key, "dataset.trigger", std::string(trim(concat(token, " ", trigger))), index);
  }
  key.approximated(
      "Halftune has no templates: it trains on the captions, with the token as dataset.trigger.");
}

}  // namespace halftune
