#include <algorithm>
#include <string>

#include "base/strings.h"
#include "import/onetrainer.h"

namespace halftune {

void take_onetrainer_adapter(Draft& draft, KeyScope& keys) {
  const SourceKey type = keys["peft_type"];
  if (!type.equals("LORA") && !type.equals("LOKR") && !type.equals("LOHA"))
    type.refuse("none of LORA, LOKR and LOHA, the adapters that Halftune trains.");
  if (const SourceKey axis = keys["lora_decompose_output_axis"];
      type.equals("LORA") && keys["lora_decompose"].flag()) {
    type.carried("adapter.kind");
    take_dora(draft, keys["lora_decompose"], axis, axis.flag());
  } else {
    draft.set(type, "adapter.kind", type.lower());
  }
  keys.unused("lora_decompose*", "It is for DoRA, which is off or has its own.");
  if (type.equals("LOKR")) {
    keys.add_defaults({{"lokr_dim", "16"}});
    keys.unused("lora_rank lokr_vec_trick lokr_dora_on_output", "Halftune's LoKr does not use it.");
    take_lokr_factor(draft, keys["lokr_decompose_factor"]);
  }
  take_adapter_rank(draft, keys[type.equals("LOKR") ? "lokr_dim" : "lora_rank"], keys["lokr_full_matrix"]);
  if (type.equals("LOKR")) keys.settle({{"lokr_*", "Halftune's LoKr has no such option."}});
}

// OneTrainer's filter picks among the UNet's layers only, and adapts all of a text encoder's.
void take_layer_filter(Draft& draft, const KeyScope& keys) {
  const SourceKey preset = keys["layer_filter_preset"];
  const SourceKey filter = keys["layer_filter"];
  const SourceKey chosen = filter ? filter : preset;
  if (filter) preset.unused("layer_filter holds the layers that it stands for.");
  const bool is_attention = chosen.equals("attn") || chosen.equals("attn-only");
  if (chosen.equals("attentions") || chosen.equals("attn-mlp") || (!filter && preset.equals("blocks"))) {
    draft.set(chosen, "adapter.targets", std::string("default"));
  } else if (is_attention && !draft.settings.adapter.text_encoder) {
    draft.set(chosen, "adapter.targets", std::string("attention"));
  } else if (!filter && !is_attention) {
    draft.set(chosen, "adapter.targets", std::string("all"));
    chosen.approximated(
        draft.is_flow()
            ? "The targets \"all\" may leave out some layers outside the blocks."
            : "The targets \"all\" leave out the UNet's first and last convolution and its time embedding.");
  } else if (keys["layer_filter_regex"].flag() && draft.is_flow() && preset.lower().starts_with("attn-")) {
    draft.set(filter, "adapter.targets", std::string(preset.equals("attn-only") ? "attention" : "default"));
    keys["layer_filter_regex"].carried("adapter.targets");
    filter.approximated("adapter.targets takes no regular expressions, so it is the nearest set.");
  } else if (keys["layer_filter_regex"].flag()) {
    for (const SourceKey& key : {chosen, keys["layer_filter_regex"]}) {
      key.dropped("adapter.targets takes no regular expressions. Write patterns with * there.");
    }
  } else {
    TextList patterns;
    for (const std::string& part : split(is_attention ? "attn" : filter.text(), ',')) {
      if (!trim(part).empty())
        patterns.push_back(concat(draft.is_flow() ? "transformer.*" : "unet.*", trim(part), "*"));
    }
    if (draft.settings.adapter.text_encoder) patterns.emplace_back("*.encoder.layers.*");
    draft.set(chosen, "adapter.targets", patterns);
  }
}

void take_onetrainer_parts(Draft& draft, const KeyScope& keys, const TextList& text_encoders) {
  const bool is_lora = draft.settings.task == TaskKind::lora;
  if (!keys["unet.train"].flag())
    keys["unet.train"].dropped(is_lora ? "The UNet trains unless adapter.targets leaves it out."
                                       : "The UNet always trains.");
  keys["unet.train"].carried(is_lora ? "adapter.targets" : "task");
  const bool any =
      std::ranges::any_of(text_encoders, [&](const auto& name) { return keys[name + ".train"].flag(); });
  TextList trained = {"unet"};
  for (const std::string& name : text_encoders) {
    const SourceKey train = keys[name + ".train"];
    draft.set(train, "adapter.text_encoder", any);
    if (train.flag() != any) train.dropped("Halftune trains both text encoders or neither.");
    if (train.flag()) trained.push_back(name);
  }
  for (const std::string& name : trained) {
    const SourceKey stop = keys[name + ".stop_training_after"];
    const SourceKey unit = keys[name + ".stop_training_after_unit"];
    const bool never =
        !unit || unit.equals("NEVER") || (unit.equals("EPOCH") && stop.number() >= keys["epochs"].number());
    if (!never)
      stop.dropped_if_on(
          concat("Halftune trains every part to the end, and not for that many ", unit.lower(), "s."));
  }
  keys.unused("*.stop_training_after*", "No part stops early because of it.");
}

void take_onetrainer_embedding(Draft& draft, KeyScope& keys) {
  // Where earlier versions kept them.
  for (const char* name : {"token_count", "initial_embedding_text", "model_name"}) {
    const std::string now = concat("embedding.", name);
    keys.rename({{name, now.c_str()}, {concat("embeddings.0.", name).c_str(), now.c_str()}});
  }
  keys.add_defaults({{"embedding.placeholder", "<embedding>"}, {"embedding.initial_embedding_text", "*"}});
  const KeyScope embedding = keys.under("embedding");
  draft.copy(embedding["placeholder"], "embedding.token");
  draft.copy_path(embedding["model_name"], "adapter.init_from");
  if (!embedding["model_name"]) {
    draft.copy(embedding["initial_embedding_text"], "embedding.start_word");
    draft.copy(embedding["token_count"], "embedding.vectors");
  }
  embedding.unused("initial_embedding_text token_count", "The embedding starts from model_name.");
  embedding.unused("uuid __version train stop_training_after*",
                   "It only counts for an additional embedding.");
  keys.settle({{"preserve_embedding_norm", "Halftune leaves the vectors' length free."},
               {"embedding.is_output_embedding", "Halftune's embeddings go into the text encoder."}});
  keys.settle({{draft.is_sdxl() ? "text_encoder.train_embedding text_encoder_2.train_embedding"
                                : "text_encoder.train_embedding",
                "Halftune trains the embedding for every text encoder.", "true"}});
  for (const char* part : {"unet", "text_encoder", "text_encoder_2"}) {
    keys.take(concat(part, ".learning_rate")).unused("Only the embedding is trained.");
  }
  keys.unused("*.train *.stop_training_after* train_unet* train_text_encoder* layer_filter*",
              "Only the embedding is trained.");
  if (keys["embedding_learning_rate"]) keys.put("learning_rate", keys["embedding_learning_rate"]);
}

}  // namespace halftune
