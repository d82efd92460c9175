#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "import/readers.h"
#include "import/report.h"

namespace halftune {
namespace {

// At and above this, a rate multiplies one that the optimizer finds for itself.
constexpr double lowest_multiplier = 0.1;

// "bitsandbytes.optim.adamw.AdamW8bit" and "ADAMW_8BIT" are both "adamw8bit".
std::string plain_optimizer_name(SourceKey key) {
  std::string name = split(key.lower(), '.').back();
  std::erase(name, '_');
  return name;
}

bool choose_optimizer(Draft& draft, SourceKey key) {
  const std::string name = plain_optimizer_name(key);
  const TextTable same = {
      {"adamw", "adamw"},         {"pagedadamw", "adamw"},         {"pagedadamw32bit", "adamw"},
      {"adamw8bit", "adamw8bit"}, {"pagedadamw8bit", "adamw8bit"}, {"prodigy", "prodigy"},
      {"adafactor", "adafactor"}};
  if (!key) return true;
  if (same.contains(name)) return draft.set(key, "train.optimizer", same.at(name));
  if (name.starts_with("dadapt") || name.starts_with("prodigy")) {
    draft.set(key, "train.optimizer", std::string("prodigy"));
    key.approximated("Halftune uses prodigy, which also finds its own rate.");
  } else if (name.starts_with("adam")) {
    draft.set(key, "train.optimizer", std::string(name.ends_with("8bit") ? "adamw8bit" : "adamw"));
    key.approximated(
        concat("Halftune uses ", name_of(draft.settings.train.optimizer), ", a close relative."));
  } else {
    key.dropped("Halftune has no such optimizer, and uses adamw. The learning rate may not suit that.");
  }
  return false;
}

void take_betas(Draft& draft, const KeyScope& arguments) {
  draft.copy(arguments["beta1"], "train.beta1");
  draft.copy(arguments["beta2"], "train.beta2");
  const SourceKey betas = arguments["betas"];
  if (!betas) return;
  const std::vector<double> pair = betas.numbers();
  if (pair.size() != 2) return betas.dropped("Halftune's optimizers have two betas.");
  draft.set(betas, "train.beta1", pair.front());
  draft.set(betas, "train.beta2", pair.back());
}

void take_prodigy_arguments(Draft& draft, KeyScope& arguments) {
  draft.copy(arguments["d_coef"], "train.prodigy_coefficient");
  arguments.add_defaults({{"use_bias_correction", "false"}, {"safeguard_warmup", "false"}});
  for (const char* name : {"decouple", "use_bias_correction", "safeguard_warmup"}) {
    const SourceKey key = arguments[name];
    if (!key) continue;
    key.flag() ? key.carried("train.optimizer") : key.dropped("Halftune's prodigy always has this on.");
  }
}

void take_prodigy_rates(Draft& draft, const OptimizerKeys& keys) {
  if (keys.rate.number() < lowest_multiplier || !draft.copy(keys.rate, "train.learning_rate")) {
    draft.settings.train.learning_rate = 1;
    keys.rate.dropped("prodigy multiplies the rate that it finds by this, so train.learning_rate is 1.");
  }
  constexpr std::string_view one_rate = "prodigy finds one rate for all layers.";
  if (keys.text_encoder_rate &&
      keys.text_encoder_rate.numbers().front() == draft.settings.train.learning_rate) {
    keys.text_encoder_rate.carried("train.learning_rate");
  } else {
    keys.text_encoder_rate.dropped(one_rate);
  }
  if (keys.lora_plus && keys.lora_plus.number() != 1) keys.lora_plus.dropped(one_rate);
}

void take_plain_rates(Draft& draft, const OptimizerKeys& keys) {
  const auto take = [&](SourceKey key, const char* setting) {
    if (!key) return;
    const std::vector<double> rates = key.numbers();
    const double rate = rates.front() == 0 ? rates.back() : rates.front();
    if (rate < lowest_multiplier) {
      draft.set(key, setting, rate);
    } else {
      key.dropped(concat("Such a rate is for an optimizer that finds its own, and would ruin the result. ",
                         "train.learning_rate is ", draft.settings.train.learning_rate, "."));
    }
  };
  take(keys.rate, "train.learning_rate");
  take(keys.text_encoder_rate, "train.text_encoder_learning_rate");
  draft.copy(keys.lora_plus, "train.lora_plus");
}

}  // namespace

bool take_optimizer(Draft& draft, OptimizerKeys keys) {
  KeyScope& arguments = keys.arguments;
  // Before anything reads them as lists, in which a decimal comma would pass for a separator.
  keys.rate.number();
  if (keys.text_encoder_rate.words().size() == 1) keys.text_encoder_rate.number();
  if (!draft.settings.adapter.text_encoder) {
    std::exchange(keys.text_encoder_rate, {}).unused("The text encoder is not trained.");
  }
  const bool exact = choose_optimizer(draft, keys.name);
  const OptimizerKind kind = draft.settings.train.optimizer;
  const std::string name = plain_optimizer_name(keys.name);
  if (keys.name && name.find("adamw") == std::string::npos) arguments.add_defaults({{"weight_decay", "0"}});
  draft.copy(arguments["weight_decay"], "train.weight_decay");

  if (kind == OptimizerKind::adafactor) {
    if (keys.relative_step_by_default) {
      arguments.add_defaults({{"relative_step", "true"}, {"scale_parameter", "true"}});
    }
    arguments.settle({{"relative_step scale_parameter warmup_init",
                       "Halftune's adafactor steps by the learning rate alone."}});
  } else if (exact || kind == OptimizerKind::prodigy || name.starts_with("adam")) {
    take_betas(draft, arguments);
  }
  if (kind == OptimizerKind::prodigy && exact) take_prodigy_arguments(draft, arguments);
  kind == OptimizerKind::prodigy ? take_prodigy_rates(draft, keys) : take_plain_rates(draft, keys);
  if (keys.text_encoder_rate) {
    const std::vector<double> rates = keys.text_encoder_rate.numbers();
    if (rates.front() != rates.back())
      keys.text_encoder_rate.approximated("Both text encoders get the first rate that is not 0.");
  }

  if (kind == OptimizerKind::prodigy && arguments["decouple"].is_on()) {
    arguments["decouple"].carried("train.optimizer");
  }
  constexpr std::string_view fixed = "Halftune's optimizers have no such argument.";
  arguments.settle(
      {{"fused foreach fused_back_pass capturable differentiable is_paged block_wise min_8bit_size "
        "optim_bits stochastic_rounding fsdp_in_use log_every use_triton compile",
        housekeeping},
       {"eps", fixed, kind == OptimizerKind::adafactor ? "1e-30" : "1e-8"},
       {"eps2", fixed, "1e-3"},
       {"d0", fixed, "1e-6"},
       {"growth_rate", fixed, "inf"},
       {"clip_threshold slice_p", fixed, "1"},
       {"decay_rate", fixed, "-0.8"},
       {"percentile_clipping", fixed, "100"},
       {"amsgrad maximize beta* momentum", fixed}});
  return exact;
}

}  // namespace halftune
