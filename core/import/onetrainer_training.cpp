#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "import/onetrainer.h"

namespace halftune {

// OneTrainer updates the average only every few steps.
void take_onetrainer_ema(Draft& draft, KeyScope& keys) {
  if (!keys["ema"].is_on() || keys["ema"].equals("OFF"))
    return keys.unused("ema* non_ema_sampling", "EMA is off.");
  keys.add_defaults(
      {{"ema_decay", "0.999"}, {"ema_update_step_interval", "5"}, {"non_ema_sampling", "true"}});
  const SourceKey interval = keys["ema_update_step_interval"];
  const double decay = keys["ema_decay"].number();
  const double for_one_step = std::pow(std::max(decay, 0.0), 1 / std::max(interval.number(), 1.0));
  if (!draft.set(keys["ema_decay"], "train.ema_decay", std::round(for_one_step * 1e6) / 1e6)) return;
  keys["ema"].carried("train.ema_decay");
  interval.carried("train.ema_decay");
  if (interval.number() > 1) {
    interval.approximated("Halftune updates the average at every step, with a decay that forgets as fast.");
  }
  keys["non_ema_sampling"].dropped_if_on(
      "Previews show the average, or with preview.ema = false the live weights.");
}

void take_onetrainer_optimizer(Draft& draft, const KeyScope& keys) {
  const SourceKey common = keys["learning_rate"];
  const SourceKey rate = keys["unet.learning_rate"] ? keys["unet.learning_rate"] : common;
  const char* first_trained = keys["text_encoder.train"].flag() ? "text_encoder" : "text_encoder_2";
  SourceKey text_encoder_rate = keys[concat(first_trained, ".learning_rate")];
  if (!text_encoder_rate && keys["unet.learning_rate"]) text_encoder_rate = common;
  common.unused("The rates of the parts override it.");
  const KeyScope arguments = keys.under("optimizer");
  const bool is_ours = take_optimizer(draft, {.name = arguments["optimizer"],
                                              .arguments = arguments,
                                              .rate = rate,
                                              .text_encoder_rate = text_encoder_rate});
  // A config holds the arguments of every optimizer.
  if (!is_ours) arguments.settle({{"*", "It is for an optimizer that Halftune does not have."}});
  arguments.unused("*", "It is for another optimizer.");
  const SourceKey second_rate = keys["text_encoder_2.learning_rate"];
  if (draft.is_sdxl() && keys["text_encoder_2.train"].flag() && second_rate && !second_rate.decided()) {
    second_rate.number() == (text_encoder_rate ? text_encoder_rate : rate).number()
        ? second_rate.carried("train.text_encoder_learning_rate")
        : second_rate.dropped("Both text encoders get the first one's rate.");
  }
  keys.unused("*.learning_rate", "That part is not trained.");
  // Null turns clipping off.
  if (keys["clip_grad_norm"].present())
    draft.set(keys["clip_grad_norm"], "train.clip_norm", keys["clip_grad_norm"].number());
}

void take_onetrainer_schedule(Draft& draft, const KeyScope& keys) {
  draft.copy(keys["epochs"], "train.epochs");
  draft.copy(keys["batch_size"], "train.batch_size");
  draft.copy(keys["gradient_accumulation_steps"], "train.accumulation");
  const SourceKey name = keys["learning_rate_scheduler"];
  draft.translate(name, "train.schedule",
                  {{"constant", "constant"},
                   {"adafactor", "constant"},
                   {"linear", "linear"},
                   {"cosine", "cosine"},
                   {"cosine_with_restarts", "cosine_with_restarts"},
                   {"cosine_with_hard_restarts", "cosine_with_restarts"}});
  if (name.equals("COSINE_WITH_RESTARTS"))
    name.approximated("In Halftune the rate jumps back up at a restart.");
  if (name.equals("ADAFACTOR")) name.approximated("The rate is constant.");
  if (draft.settings.train.schedule == Schedule::cosine_with_restarts) {
    draft.copy(keys["learning_rate_cycles"], "train.cycles");
  }
  keys.unused("learning_rate_cycles", "This schedule does not use it.");
  if (!name.equals("CUSTOM"))
    keys.unused("custom_learning_rate_scheduler scheduler_params*", "The schedule is not CUSTOM.");
  if (name.equals("CONSTANT")) keys.unused("learning_rate_min_factor", "This schedule does not use it.");

  // Up to 1 it is a share of the run, and above that it counts batches.
  const SourceKey warmup = keys["learning_rate_warmup_steps"];
  if (warmup.number() > 0 && warmup.number() <= 1) return draft.set_warmup_share(warmup, warmup.number());
  draft.set(warmup, "train.warmup_steps",
            std::floor(warmup.number() / static_cast<double>(draft.settings.train.accumulation)));
}

void take_onetrainer_loss(Draft& draft, const KeyScope& keys) {
  const SourceKey weighting = keys["loss_weight_fn"];
  if (weighting.equals("MIN_SNR_GAMMA")) {
    weighting.carried("train.min_snr_gamma");
    draft.copy(keys["loss_weight_strength"], "train.min_snr_gamma");
  }
  keys.unused("loss_weight_strength", "It belongs to another loss_weight_fn.");
  draft.copy(keys["min_snr_gamma"], "train.min_snr_gamma");
  draft.copy(keys["offset_noise_weight"], "train.noise_offset");
  const SourceKey lowest = keys["min_noising_strength"];
  const SourceKey limit = keys["max_noising_strength"];
  draft.take_timesteps(lowest, std::floor(lowest.number() * 1000), limit, std::floor(limit.number() * 1000));
  if (keys["huber_strength"].is_on() && keys["mse_strength"].equals("0")) {
    draft.set(keys["huber_strength"], "train.loss", std::string("smooth_l1"));
    draft.set(keys["huber_strength"], "train.huber_schedule", std::string("constant"));
    draft.copy(keys["huber_delta"], "train.huber_c");
    keys["mse_strength"].carried("train.loss");
    keys["huber_strength"].approximated("smooth_l1 is a smooth form of that loss, on another scale.");
  }
  keys.unused("huber_delta", "The loss is not Huber's.");
}

void take_onetrainer_timesteps(Draft& draft, const KeyScope& keys) {
  constexpr std::string_view two_kinds =
      "Halftune draws timesteps evenly, or from the standard logit-normal.";
  const SourceKey distribution = keys["timestep_distribution"];
  if (distribution.equals("UNIFORM")) keys.unused("noising_weight noising_bias", "The distribution is even.");
  draft.translate(distribution, "train.timestep_sampling",
                  {{"uniform", "uniform"}, {"logit_normal", "logit_normal"}});
  keys.settle({{"noising_weight noising_bias", two_kinds}});
  const SourceKey dynamic = keys["dynamic_timestep_shifting"];
  if (dynamic.flag()) {
    dynamic.approximated("Halftune shifts as is usual for the model.");
    keys["timestep_shift"].unused("dynamic_timestep_shifting overrides it.");
  } else {
    draft.copy(keys["timestep_shift"], "train.timestep_shift");
  }
  keys.settle({{"quantization.svd_dtype", "Halftune's quantisation has no low-rank correction.", "NONE"}});
  keys.unused("quantization.*", "Halftune quantises the matrices of all blocks, if any.");
}

}  // namespace halftune
