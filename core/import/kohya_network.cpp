#include <string>

#include "base/strings.h"
#include "import/readers.h"

namespace halftune {
namespace {

constexpr std::string_view only_lora = "Halftune trains only plain LoRAs for SD 1.x, 2.x and SDXL.";

// Returns whether it is LyCORIS's.
bool take_network_module(KeyScope& keys) {
  const SourceKey module = keys["network_module"];
  const SourceKey algorithm = keys["network_args.algo"];
  const bool is_lycoris = module.lower().starts_with("lycoris");
  if (is_lycoris && algorithm && !algorithm.equals("lora") && !algorithm.equals("locon")) {
    algorithm.refuse(concat("another kind of adapter than a LoRA. ", only_lora));
  }
  // Trainers that wrap sd-scripts put their own package in front.
  const std::string name = module.lower();
  if (name.ends_with("networks.lora_fa") || name.ends_with("networks.dylora")) {
    module.approximated("Halftune trains an ordinary LoRA, with both matrices whole.");
  } else if (module && !is_lycoris && !name.ends_with("networks.lora") && name != "network.lora" &&
             !module.equals("locon.locon_kohya")) {
    module.refuse(concat("another kind of adapter, or one for another model. ", only_lora));
  }
  if (module) module.carried("task");
  if (is_lycoris && algorithm) algorithm.carried("task");
  return is_lycoris;
}

// sd-scripts copies network_dropout into the arguments, unless they have a dropout. Only LoCon reads that
// one.
void take_network_dropout(Draft& draft, const KeyScope& keys, bool is_locon) {
  const SourceKey option = keys["network_dropout"];
  const SourceKey argument = keys["network_args.dropout"];
  const bool argument_wins = is_locon && argument;
  const SourceKey used = argument_wins ? argument : option;
  const SourceKey other = argument_wins ? option : argument;
  draft.copy(used, "adapter.dropout");
  if (used && other && used.number() == other.number()) {
    draft.copy(other, "adapter.dropout");
  } else {
    other.unused(argument_wins ? concat("Overridden by ", used.name(), ".")
                               : "This network_module reads only network_dropout.");
  }
}

void take_lycoris_preset(Draft& draft, SourceKey preset) {
  const TextTable targets = {{"full", "all"},
                             {"attn-mlp", "default"},
                             {"unet-transformer-only", "default"},
                             {"attn-only", "attention"}};
  if (draft.translate(preset, "adapter.targets", targets) && preset.equals("full")) {
    preset.approximated(
        "The targets \"all\" leave out the UNet's first and last convolution and its time embedding.");
  }
}

}  // namespace

void read_kohya_network(Draft& draft, KeyScope& keys) {
  keys.expand_arguments("network_args", keys["network_args"].words());
  const bool is_lycoris = take_network_module(keys);
  KeyScope arguments = keys.under("network_args");
  AdapterSettings& adapter = draft.settings.adapter;

  keys.add_defaults({{"network_dim", "4"}, {"network_alpha", "1"}});
  draft.copy(keys["network_dim"], "adapter.rank");
  // An alpha of 0 means the rank.
  const auto take_alpha = [&](SourceKey key, const char* setting, std::int64_t rank) {
    if (key) draft.set(key, setting, key.number() == 0 ? static_cast<double>(rank) : key.number());
  };
  take_alpha(keys["network_alpha"], "adapter.alpha", adapter.rank);
  take_network_dropout(draft, keys, is_lycoris || keys["network_module"].equals("locon.locon_kohya"));

  const bool only_text_encoder = keys["network_train_text_encoder_only"].flag();
  if (only_text_encoder) {
    draft.set(keys["network_train_text_encoder_only"], "adapter.targets", TextList{"*.encoder.layers.*"});
  } else if (is_lycoris && !arguments["conv_dim"].equals("0")) {
    arguments.add_defaults({{"preset", "full"}});
    take_lycoris_preset(draft, arguments["preset"]);
  } else if (arguments["conv_dim"].is_on()) {
    draft.set(arguments["conv_dim"], "adapter.targets", std::string("all"));
    arguments.add_defaults({{"conv_alpha", "1"}});
  }
  if (adapter.targets.preset == TargetPreset::all) {
    draft.copy(arguments["conv_dim"], "adapter.conv_rank");
    take_alpha(arguments["conv_alpha"] ? arguments["conv_alpha"] : keys["network_alpha"],
               "adapter.conv_alpha", adapter.conv_rank.value_or(adapter.rank));
  } else {
    arguments.unused("conv_dim conv_alpha conv_block_* preset", "No 3x3 convolution is adapted.");
  }

  draft.copy_path(keys["network_weights"], "adapter.init_from");
  if (keys["network_weights"] && keys["dim_from_weights"].flag()) {
    keys["dim_from_weights"].carried("adapter.init_from");
  }
  keys.unused("dim_from_weights", "There are no weights to start from.");
  arguments.settle(
      {{"*_lr_weight block_* conv_block_*", "Halftune has one rank and one rate for all blocks."},
       {"dora_wd", "Halftune trains a plain LoRA, without DoRA's magnitudes."},
       {"rank_dropout module_dropout", "Halftune drops only single values, with adapter.dropout."}});
}

}  // namespace halftune
