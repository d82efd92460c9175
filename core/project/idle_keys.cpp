#include "project/idle_keys.h"

#include "project/consistency.h"

namespace halftune {

std::vector<IdleKey> idle_keys(const Settings& settings, Medium medium) {
  std::vector<IdleKey> idle;
  const auto needs = [&](const char* key, bool met, const char* need, std::size_t dataset = 0) {
    if (!met) idle.push_back({key, dataset, need});
  };
  for (std::size_t index = 0; const DatasetSettings& dataset : settings.datasets) {
    needs("dataset.keep_tags", dataset.shuffle_tags || dataset.tag_dropout > 0, "shuffle_tags or tag_dropout",
          index);
    needs("dataset.generate", dataset.prior, "prior = true", index++);
  }
  needs("train.prior_weight", std::ranges::any_of(settings.datasets, &DatasetSettings::prior),
        "a dataset with prior = true");
  const auto has_no_controls = [](const DatasetSettings& dataset) { return dataset.controls.empty(); };
  for (const char* key : {"controlnet.canny_low", "controlnet.canny_high"}) {
    needs(key, std::ranges::any_of(settings.datasets, has_no_controls), "a dataset that has no controls");
  }
  for (const char* key : {"embedding.start_word", "embedding.vectors"}) {
    needs(key, settings.adapter.init_from.empty(), "a new embedding, and adapter.init_from is set");
  }
  for (const char* key : {"preview.ema", "output.ema"}) {
    needs(key, settings.train.ema_decay > 0, "a train.ema_decay");
  }
  const TrainSettings& train = settings.train;
  needs("train.cycles", train.schedule == Schedule::cosine_with_restarts,
        "the schedule cosine_with_restarts");
  needs("train.prodigy_coefficient", train.optimizer == OptimizerKind::prodigy, "the optimizer prodigy");
  for (const char* key : {"train.beta1", "train.beta2"}) {
    needs(key, train.optimizer != OptimizerKind::adafactor, "another optimizer than adafactor");
  }
  for (const char* key : {"train.huber_c", "train.huber_schedule"}) {
    needs(key, train.loss != LossKind::mse, "the loss huber or smooth_l1");
  }
  for (const char* key : {"validation.every", "validation.timesteps"}) {
    needs(key, settings.validation.share > 0, "a validation.share");
  }
  needs("precision.compute", settings.precision.quantisation() != Quantisation::none,
        "an int8, fp8 or nf4 precision.base");
  needs("preview.negative_prompt", settings.preview.guidance != 1, "a preview.guidance other than 1");
  needs("preview.top_p", settings.preview.temperature > 0, "a preview.temperature");
  needs("preview.seed", medium == Medium::images || settings.preview.temperature > 0,
        "a preview.temperature");
  const AdapterSettings& adapter = settings.adapter;
  needs("adapter.factor", adapter.kind == AdapterType::lokr, "adapter.kind = \"lokr\"");
  needs("train.lora_plus", has_lora_plus(adapter.kind), "the adapter.kind lora or dora");
  needs("train.text_encoder_learning_rate", adapter.text_encoder || !adapter.init_from.empty(),
        "adapter.text_encoder");
  for (const char* key : {"adapter.conv_rank", "adapter.conv_alpha"}) {
    needs(key, adapter.targets.patterns || adapter.targets.preset == TargetPreset::all,
          "adapter.targets = \"all\"");
  }
  return idle;
}

}  // namespace halftune
