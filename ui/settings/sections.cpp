#include "ui/settings/sections.h"

#include <set>

#include "base/strings.h"

namespace halftune {
namespace {

CardPlan card_of(const QString& title, std::string_view keys) {
  CardPlan plan{title};
  for (const std::string& key : split(keys, ' ')) plan.settings.push_back(find_setting(key));
  return plan;
}

}  // namespace

std::vector<CardPlan> leading_cards() {
  return {card_of("Training",
                  "train.learning_rate adapter.rank adapter.alpha train.batch_size train.resolution "
                  "train.sequence_length train.epochs train.steps train.optimizer train.dpo_beta"),
          card_of("Embedding", "embedding.token embedding.start_word embedding.vectors")};
}

std::vector<CardPlan> trailing_cards() {
  return {card_of("Model and results", "model.path output.name preview.prompts")};
}

std::vector<CardPlan> further_cards() {
  // With each, the tables whose remaining keys follow its own.
  std::vector<std::pair<CardPlan, QString>> cards{
      {card_of("What trains", "task adapter.text_encoder adapter.init_from"), ""},
      {card_of("LoRA", "adapter.kind"), "adapter"},
      {card_of("Canny edges", "controlnet.canny_low"), "controlnet"},
      {card_of(
           "Learning rate",
           "train.schedule train.cycles train.warmup_steps train.text_encoder_learning_rate train.lora_plus"),
       ""},
      {card_of("Optimizer",
               "train.weight_decay train.clip_norm train.beta1 train.beta2 train.prodigy_coefficient "
               "train.ema_decay"),
       ""},
      {card_of("Batches", "train.accumulation train.buckets train.pack train.seed"), ""},
      {card_of("Loss and noise", "train.loss train.huber_c train.huber_schedule"), "train"},
      {card_of("Validation", "validation.share"), "validation"},
      {card_of("Model", "model.chat_template"), "model"},
      {card_of("Precision", "precision.base"), "precision"},
      {card_of("VRAM and speed",
               "train.device train.memory_limit_gib train.recompute train.offload train.shard train.fast "
               "train.threads"),
       "cache"},
      {card_of("Previews", "preview.every"), "preview"},
      {card_of("Checkpoints", "checkpoint.every"), "checkpoint"},
      {card_of("Export", "output.dir"), "output"}};
  std::set<const Setting*> placed;
  const auto note = [&](const CardPlan& plan) { placed.insert(plan.settings.begin(), plan.settings.end()); };
  std::ranges::for_each(leading_cards(), note);
  std::ranges::for_each(trailing_cards(), note);
  for (const auto& entry : cards) note(entry.first);

  std::vector<CardPlan> plans;
  for (auto& [plan, table] : cards) {
    for (const Setting& setting : schema()) {
      if (!table.isEmpty() && setting.table() == table.toStdString() && !placed.contains(&setting))
        plan.settings.push_back(&setting);
    }
    plans.push_back(plan);
  }
  return plans;
}

std::vector<const Setting*> dataset_settings(bool essential) {
  std::vector<const Setting*> settings;
  for (const Setting& setting : schema()) {
    if (setting.per_dataset() && (setting.basic == essential || setting.key == generate_key))
      settings.push_back(&setting);
  }
  return settings;
}

}  // namespace halftune
