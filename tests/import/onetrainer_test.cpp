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

TEST(OneTrainer, LeavesTheShareToOffloadToThePlanner) {
  const auto with = [](const char* method) {
    return import_alone(concat(R"({"training_method": "LORA", "layer_offload_fraction": 0.5,
        "enable_activation_offloading": true, "gradient_checkpointing": ")",
                               method, "\"}"));
  };
  const Import offloaded = with("CPU_OFFLOADED");
  expect_settings(offloaded, "train.recompute=on; train.offload=auto");
  expect_fate(offloaded, Fate::approximated, "layer_offload_fraction");
  expect_fate(offloaded, Fate::not_carried, "enable_activation_offloading");
  expect_fate(with("ON"), Fate::no_effect, "layer_offload_fraction enable_activation_offloading");
}

TEST(OneTrainer, FineTunesAWholeModelByDefault) {
  expect_settings(import_alone(R"({"base_model_name": "a/b"})"),
                  "task=full; adapter.text_encoder=true; output.tensorboard=true; train.ema_decay=0");
  const Import imported = import_alone(R"({
      "training_method": "FINE_TUNE", "peft_type": "LOHA", "lora_rank": 8, "lora_model_name": "old.safetensors",
      "output_model_format": "DIFFUSERS", "layer_filter": "attn", "tensorboard": false,
      "unet": {"weight_dtype": "BFLOAT_16"}, "text_encoder": {"learning_rate": 1e-6, "weight_dtype": "FLOAT_32"}})");
  expect_settings(
      imported,
      "task=full; output.format=diffusers; train.text_encoder_learning_rate=1e-06; output.tensorboard=false");
  expect_fate(imported, Fate::no_effect, "peft_type lora_rank lora_model_name");
  expect_fate(imported, Fate::not_carried, "layer_filter unet.weight_dtype");
  expect_fate(imported, Fate::carried, "text_encoder.weight_dtype");
}

TEST(OneTrainer, AQuantisedUNetStaysSoUnlessItTrains) {
  const Import own = import_alone(R"({"training_method": "LORA", "train_dtype": "BFLOAT_16",
      "unet": {"weight_dtype": "NFLOAT_4"}, "text_encoder": {"weight_dtype": "NFLOAT_4"}})");
  expect_settings(own, "precision.base=nf4; precision.compute=bf16");
  expect_fate(own, Fate::carried, "unet.weight_dtype train_dtype");
  expect_fate(own, Fate::not_carried, "text_encoder.weight_dtype");

  const Import general = import_alone(
      R"({"training_method": "LORA", "weight_dtype": "FLOAT_8", "unet": {"weight_dtype": "NONE"}})");
  expect_settings(general, "precision.base=fp8");
  expect_fate(general, Fate::approximated, "weight_dtype");
  expect_settings(import_alone(R"({"training_method": "FINE_TUNE", "weight_dtype": "INT_8"})"),
                  "precision.base=fp16");
}

TEST(OneTrainer, CarriesAnEmbeddingOver) {
  const Import imported = import_alone(R"({
      "training_method": "EMBEDDING", "learning_rate": 1e-5, "embedding_learning_rate": 0.002,
      "unet": {"train": true, "learning_rate": 1e-4}, "text_encoder": {"train": true}, "preserve_embedding_norm": true,
      "output_model_format": "SAFETENSORS",
      "embedding": {"placeholder": "<rex>", "token_count": 3, "initial_embedding_text": "dog"}})");
  expect_settings(imported,
                  "task=embedding; embedding.token=<rex>; embedding.vectors=3; embedding.start_word=dog;"
                  "train.learning_rate=0.002; adapter.text_encoder=false; output.format=single_file");
  expect_fate(imported, Fate::no_effect, "learning_rate unet.train unet.learning_rate text_encoder.train");
  expect_fate(imported, Fate::not_carried, "preserve_embedding_norm");
  expect_settings(import_alone(R"({"training_method": "EMBEDDING", "token_count": 2})"),
                  "embedding.token=<embedding>; embedding.vectors=2");
  expect_settings(
      import_alone(
          R"({"training_method": "EMBEDDING", "embedding": {"model_name": "/a.pt", "token_count": 2}})"),
      "adapter.init_from=/a.pt; embedding.vectors=1");
}

TEST(OneTrainer, AnAverageOfEveryFifthStepForgetsAsFastHere) {
  const std::string start = R"({"training_method": "LORA", "ema": "CPU")";
  const Import imported = import_alone(start + "}");
  expect_settings(imported, "train.ema_decay=0.9998");
  expect_fate(imported, Fate::approximated, "ema_update_step_interval");
  expect_settings(import_alone(start + R"(, "ema_decay": 0.99, "ema_update_step_interval": 1})"),
                  "train.ema_decay=0.99");
}

TEST(OneTrainer, TakesTheKindOfAdapter) {
  const auto with = [](const std::string& keys) {
    return import_alone(concat(R"({"training_method": "LORA", "lora_rank": 8, )", keys, "}"));
  };
  expect_settings(with(R"("peft_type": "LOHA", "lora_decompose": true)"),
                  "adapter.kind=loha; adapter.rank=8");
  expect_settings(with(R"("peft_type": "LORA", "lora_decompose": true)"), "adapter.kind=dora");
  const Import lokr =
      with(R"("peft_type": "LOKR", "lokr_dim": 4, "lokr_decompose_factor": 8, "lokr_use_tucker": true)");
  expect_settings(lokr, "adapter.kind=lokr; adapter.rank=4; adapter.factor=8");
  expect_fate(lokr, Fate::not_carried, "lokr_use_tucker");
}

TEST(OneTrainer, RefusesOtherMethodsAndModels) {
  EXPECT_THAT([] { import_alone(R"({"training_method": "FINE_TUNE_VAE"})"); }, refuses_with("FINE_TUNE_VAE"));
  EXPECT_THAT([] { import_alone(R"({"training_method": "LORA", "peft_type": "OFT_2"})"); },
              refuses_with("OFT_2"));
  EXPECT_THAT([] { import_alone(R"({"training_method": "LORA", "model_type": "FLUX_DEV_1"})"); },
              refuses_with("FLUX_DEV_1"));
}

}  // namespace
}  // namespace halftune
