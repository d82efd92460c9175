#include <string>

#include "base/strings.h"
#include "import/readers.h"
#include "project/schema.h"

namespace halftune {
namespace {

std::string only_lora() {
  return concat("Halftune trains only LoRA, DoRA, LoKr and LoHa, for ", family_titles(Medium::images), ".");
}

// Returns whether it is LyCORIS's.
bool take_network_module(Draft& draft, KeyScope& keys) {
  const SourceKey module = keys["network_module"];
  const bool is_lycoris = module.lower().starts_with("lycoris");
  // Trainers that wrap sd-scripts put their own package in front.
  const std::string name = module.lower();
  if (name.ends_with("networks.lokr") || name.ends_with("networks.loha")) {
    draft.set(module, "adapter.kind", name.substr(name.rfind('.') + 1));
    return false;
  }
  if (name.ends_with("networks.lora_fa") || name.ends_with("networks.dylora")) {
    module.approximated("Halftune trains an ordinary LoRA, with both matrices whole.");
  } else if (module && !is_lycoris && !name.ends_with("networks.lora") && name != "network.lora" &&
             !module.equals("locon.locon_kohya") &&
             family_called(&FamilySpec::kohya_names, split(name, '.').back()) == nullptr) {
    module.refuse(concat("another kind of adapter, or one for another model. ", only_lora()));
  }
  if (module) module.carried("task");
  return is_lycoris;
}

void take_lycoris_kind(Draft& draft, const KeyScope& arguments) {
  const SourceKey algorithm = arguments["algo"];
  if (algorithm.equals("lokr") || algorithm.equals("loha")) {
    draft.set(algorithm, "adapter.kind", algorithm.lower());
    return;
  }
  if (algorithm && !algorithm.equals("lora") && !algorithm.equals("locon"))
    algorithm.refuse(concat("another kind of adapter. ", only_lora()));
  if (algorithm) algorithm.carried("task");
  if (const SourceKey axis = arguments["wd_on_output"]; arguments["dora_wd"].flag())
    take_dora(draft, arguments["dora_wd"], axis, !axis || axis.flag());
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

void take_lycoris_preset(Draft& draft, SourceKey preset, bool convolutions) {
  const TextTable targets = {{"full", convolutions ? "all" : "default"},
                             {"attn-mlp", "default"},
                             {"unet-transformer-only", "default"},
                             {"attn-only", "attention"}};
  if (draft.translate(preset, "adapter.targets", targets) && preset.equals("full") && convolutions) {
    preset.approximated(
        "The targets \"all\" leave out the UNet's first and last convolution and its time embedding.");
  }
}

}  // namespace

void take_dora(Draft& draft, SourceKey key, SourceKey axis, bool of_outputs) {
  draft.set(key, "adapter.kind", std::string("dora"));
  if (axis) axis.carried("adapter.kind");
  if (of_outputs) {
    (axis ? axis : key)
        .approximated("Halftune trains a magnitude for each input: ComfyUI misreads those of outputs.");
  }
}

void take_lokr_factor(Draft& draft, SourceKey factor) {
  if (factor.number() > 0) {
    draft.copy(factor, "adapter.factor");
  } else if (factor) {
    factor.carried("adapter.factor");
  }
}

void take_adapter_rank(Draft& draft, SourceKey rank, SourceKey whole) {
  const double highest = find_setting("adapter.rank")->range->high;
  // Either is how trainers ask for a LoKr of whole matrices.
  if (draft.settings.adapter.kind != AdapterType::lokr || (!whole.flag() && rank.number() <= highest)) {
    draft.copy(rank, "adapter.rank");
    return;
  }
  for (const SourceKey key : {rank, whole}) {
    if (key.is_on()) draft.set(key, "adapter.rank", highest);
  }
}

void read_kohya_network(Draft& draft, KeyScope& keys) {
  keys.expand_arguments("network_args", keys["network_args"].words());
  const bool is_lycoris = take_network_module(draft, keys);
  KeyScope arguments = keys.under("network_args");
  AdapterSettings& adapter = draft.settings.adapter;

  keys.add_defaults({{"network_dim", "4"}, {"network_alpha", "1"}});
  if (is_lycoris) take_lycoris_kind(draft, arguments);
  if (adapter.kind == AdapterType::lokr) take_lokr_factor(draft, arguments["factor"]);
  take_adapter_rank(draft, keys["network_dim"], arguments["full_matrix"]);
  // An alpha of 0 means the rank.
  const auto take_alpha = [&](SourceKey key, const char* setting, std::int64_t rank) {
    if (key) draft.set(key, setting, key.number() == 0 ? static_cast<double>(rank) : key.number());
  };
  take_alpha(keys["network_alpha"], "adapter.alpha", adapter.rank);
  if (is_lycoris && (adapter.kind == AdapterType::lokr || adapter.kind == AdapterType::loha) &&
      !arguments["bypass_mode"].flag()) {
    keys.unused("network_dropout network_args.dropout", "LyCORIS has it for this algo only in bypass_mode.");
  } else {
    take_network_dropout(draft, keys, is_lycoris || keys["network_module"].equals("locon.locon_kohya"));
  }

  const bool only_text_encoder = keys["network_train_text_encoder_only"].flag();
  if (only_text_encoder) {
    draft.set(keys["network_train_text_encoder_only"], "adapter.targets", TextList{"*.encoder.layers.*"});
  } else if (draft.is_flow()) {
    draft.translate(arguments["preset"], "adapter.targets",
                    {{"full", "default"}, {"attn-mlp", "default"}, {"attn-only", "attention"}});
  } else if (is_lycoris) {
    arguments.add_defaults({{"preset", "full"}});
    take_lycoris_preset(draft, arguments["preset"], !arguments["conv_dim"].equals("0"));
  } else if (arguments["conv_dim"].is_on()) {
    draft.set(arguments["conv_dim"], "adapter.targets", std::string("all"));
    arguments.add_defaults({{"conv_alpha", "1"}});
  }
  if (adapter.kind == AdapterType::lokr && arguments["full_matrix"].flag()) {
    arguments.unused("conv_dim conv_alpha", "With full_matrix, convolutions train whole matrices too.");
  } else if (adapter.targets.preset == TargetPreset::all) {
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
  arguments.unused("factor wd_on_output", "This kind of adapter does not use it.");
  arguments.settle(
      {{"*_lr_weight block_* conv_block_*", "Halftune has one rank and one rate for all blocks."},
       {"dora_wd", "Halftune has DoRA's magnitudes only for the algo locon of lycoris.kohya."},
       {"use_tucker use_cp", "Halftune has no Tucker decomposition."},
       {"rank_dropout module_dropout", "Halftune drops only single values, with adapter.dropout."}});
}

}  // namespace halftune
