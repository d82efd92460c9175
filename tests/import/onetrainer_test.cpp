#include "tests/import/import_checks.h"

namespace halftune {
namespace {

TEST(OneTrainer, CarriesAFullConfigOver) {
  const Import imported = import_alone(sample_config("onetrainer.json"));
  ASSERT_EQ(imported.settings.datasets.size(), 2);
  expect_settings(
      imported,
      "model.clip_skip=2; adapter.rank=32; adapter.alpha=1; train.optimizer=adafactor;"
      "adapter.targets=[unet.*attn1*, unet.*ff.net*, *.encoder.layers.*]; train.learning_rate=0.0004;"
      "train.text_encoder_learning_rate=0.0001; train.schedule=cosine_with_restarts; train.cycles=3;"
      "train.warmup_steps=25; train.epochs=20; train.accumulation=4; train.clip_norm=0; "
      "train.min_snr_gamma=5;"
      "train.noise_offset=0.03; train.max_timestep=800; train.resolution=512; dataset.1.resolution=768;"
      "dataset.1.repeats=3; dataset.1.flip=true; dataset.1.keep_tags=2; dataset.1.masks=/absent/pictures;"
      "checkpoint.every=100; preview.every=50; preview.prompts=[sks dog]; preview.guidance=5;"
      "preview.sampler=euler; output.name=dog; output.dtype=fp16; precision.base=bf16");
  expect_fate(imported, Fate::approximated, "resolution concepts.0.balancing");
  expect_fate(imported, Fate::not_carried,
              "concepts.0.image.enable_random_hue concepts.2.path unmasked_weight");
  expect_fate(imported, Fate::no_effect,
              "concepts.1.path text_encoder_2.train optimizer.split_groups samples.1.prompt");
  EXPECT_EQ(key_of(imported, "secrets.cloud.api_key").value, "(hidden)");
}

TEST(OneTrainer, FollowsItsFileOfConcepts) {
  const ScratchFolder folder;
  for (const char* name : {"a", "a-masklabel", "b"}) folder.write(concat("dog/", name, ".png"), "");
  folder.write("training_concepts/concepts.json", R"([{"path": "dog", "balancing": 10}])");
  const fs::path config = folder.write("training_presets/mine.json", R"({
      "training_method": "LORA", "concept_file_name": "training_concepts/concepts.json", "epochs": 5,
      "learning_rate_warmup_steps": 0.1, "save_every": 2, "save_every_unit": "EPOCH"})");
  expect_settings(import_config({config}),
                  "adapter.targets=all; train.warmup_steps=10; checkpoint.every=40;"
                  "dataset.0.path=" +
                      (folder / "dog").string());
}

TEST(OneTrainer, ReadsTheConfigInsideItsLoras) {
  expect_settings(import_alone("ss_v2=False\n"
                               R"(ot_config={"training_method": "LORA", "lora_rank": 12})"),
                  "adapter.rank=12");
}

TEST(OneTrainer, RefusesOtherMethodsAndModels) {
  EXPECT_THAT([] { import_alone(R"({"base_model_name": "a/b"})"); },
              refuses_with("\"FINE_TUNE\" by default"));
  EXPECT_THAT([] { import_alone(R"({"training_method": "LORA", "peft_type": "LOHA"})"); },
              refuses_with("LOHA"));
  EXPECT_THAT([] { import_alone(R"({"training_method": "LORA", "model_type": "FLUX_DEV_1"})"); },
              refuses_with("FLUX_DEV_1"));
}

}  // namespace
}  // namespace halftune
