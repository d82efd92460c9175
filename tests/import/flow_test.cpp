#include "tests/import/import_checks.h"

namespace halftune {
namespace {

TEST(Musubi, TakesATrainingFileWithItsDatasetsAndPrompts) {
  const ScratchFolder folder;
  folder.write("after/a.png", "");
  const fs::path source = folder.write("before/a.png", "");
  folder.write("data.toml",
               "[general]\nresolution = [1024, 1024]\ncaption_extension = '.txt'\nenable_bucket = true\n"
               "[[datasets]]\nimage_directory = 'after'\ncontrol_directory = 'before'\n"
               "cache_directory = 'cache'\nnum_repeats = 3");
  folder.write("prompts.txt", "make it red --w 1024 --s 20 --l 5 --ci before/a.png");
  const Import imported = import_config(
      {folder.write("train.toml", sample_config("musubi.toml") + "sample_prompts = 'prompts.txt'")});
  EXPECT_EQ(imported.kind, ConfigKind::musubi_training);
  expect_settings(
      imported,
      concat("model.variant=base; precision.base=fp8; precision.compute=bf16; adapter.rank=32; "
             "adapter.alpha=1; adapter.text_encoder=false; train.lora_plus=4; train.epochs=16; "
             "train.timestep_sampling=logit_normal; train.timestep_shift=3.16; dataset.0.repeats=3; "
             "train.resolution=1024; preview.guidance=5; dataset.0.references=",
             (folder / "before").string(), "; dataset.0.path=", (folder / "after").string(),
             "; preview.references=", source.string(),
             "; model.text_encoder=", (folder / "models/qwen_3_4b.safetensors").string()));
  expect_fate(imported, Fate::approximated, "fp8_base blocks_to_swap timestep_sampling");
  expect_fate(imported, Fate::no_effect, "discrete_flow_shift weighting_scheme");
  expect_fate(imported, Fate::not_carried, "network_args.exclude_patterns fp8_text_encoder");
  EXPECT_EQ(import_config({folder / "data.toml"}).kind, ConfigKind::musubi_dataset);
}

TEST(Musubi, DrawsTimestepsAsItsScriptsDo) {
  const std::string start = "network_module = 'networks.lora_zimage'\ndiscrete_flow_shift = 2.5\n";
  for (const auto& [lines, wanted] :
       TextTable{{"", "uniform; train.timestep_shift=2.5"},
                 {"weighting_scheme = 'logit_normal'", "logit_normal; train.timestep_shift=2.5"},
                 {"timestep_sampling = 'shift'", "logit_normal; train.timestep_shift=2.5"},
                 {"timestep_sampling = 'sigmoid'", "logit_normal; train.timestep_shift=1"},
                 {"timestep_sampling = 'uniform'", "uniform; train.timestep_shift=1"},
                 {"timestep_sampling = 'krea2_shift'\nresolution = 1280",
                  "logit_normal; train.timestep_shift=3.16"}}) {
    expect_settings(import_alone(start + lines), "train.timestep_sampling=" + wanted);
  }
  expect_fate(import_alone(start + "timestep_sampling = 'logsnr'\nweighting_scheme = 'cosmap'"),
              Fate::not_carried, "timestep_sampling weighting_scheme");
}

TEST(Musubi, KeepsATrainingAdapterAndNeverGuessesTheVariant) {
  const Import imported = import_alone(
      "dit = 'turbo.safetensors'\nnetwork_module = 'networks.lora_zimage'\nbase_weights = "
      "['helper.safetensors']");
  expect_settings(imported, "model.training_adapter=/absent/helper.safetensors; model.variant=auto");
  EXPECT_THAT(imported.warnings, testing::Contains(testing::HasSubstr("Set model.variant")));
  expect_settings(import_alone("model_version = 'klein-9b'\nnetwork_module = 'networks.lokr'"),
                  "model.variant=distilled; adapter.kind=lokr; adapter.text_encoder=false");
  for (const char* other : {"model_version = 'dev'", "network_module = 'networks.lora_wan'",
                            "network_module = 'networks.lora'", "task = 't2v-14B'"}) {
    EXPECT_THAT([&] { import_alone(concat("dit = 'a'\n", other)); }, refuses_with("another model")) << other;
  }
}

TEST(SdScripts, TakesAnFp8BaseForAUNet) {
  const Import imported =
      import_alone("network_module = 'networks.lora'\nfp8_base = true\nmixed_precision = 'bf16'");
  expect_settings(imported, "precision.base=fp8; precision.compute=bf16");
  expect_fate(imported, Fate::approximated, "fp8_base");
}

TEST(SdScripts, TakesAnima) {
  const Import imported = import_alone(
      "network_module = 'networks.lora_anima'\nqwen3 = 'qwen.safetensors'\ncache_text_encoder_outputs = "
      "true\n"
      "network_dim = 8\nlearning_rate = 1e-4\ntext_encoder_lr = 1e-5\nresolution = 1000\nfp8_base = true\n"
      "mixed_precision = 'bf16'\nnetwork_args = ['train_llm_adapter=True']");
  EXPECT_EQ(imported.kind, ConfigKind::sd_scripts_training);
  expect_settings(
      imported,
      "model.text_encoder=/absent/qwen.safetensors; adapter.text_encoder=false; precision.base=bf16; "
      "train.timestep_sampling=logit_normal; train.timestep_shift=1; train.resolution=1008");
  expect_fate(imported, Fate::not_carried, "network_train_unet_only network_args.train_llm_adapter");
  expect_settings(import_alone("ss_network_module=networks.lora_krea2\nss_base_model_version=krea2\n"
                               "ss_timestep_sampling=shift\nss_discrete_flow_shift=2.5"),
                  "train.timestep_shift=2.5; adapter.targets=default; adapter.text_encoder=false");
}

TEST(AiToolkit, TakesAJob) {
  const Import imported = import_alone(sample_config("ai-toolkit.yaml"));
  expect_settings(
      imported,
      "model.path=Tongyi-MAI/Z-Image-Turbo; model.variant=distilled; model.training_adapter=ostris/"
      "zimage_turbo_training_adapter/zimage_turbo_training_adapter_v2.safetensors; adapter.rank=32; "
      "adapter.alpha=32; train.timestep_sampling=uniform; train.timestep_shift=1; train.steps=3000; "
      "train.accumulation=2; train.learning_rate=0.0001; train.ema_decay=0.99; precision.base=fp8; "
      "train.resolution=768; dataset.1.resolution=1024; dataset.1.trigger=p3r5on; dataset.2.prior=true; "
      "dataset.2.trigger=; dataset.0.caption_dropout=0.05; preview.width=1008; preview.steps=8; "
      "preview.guidance=1; preview.every=250; checkpoint.every=250; output.name=cafe_v1; output.dtype=bf16");
  EXPECT_THAT(imported.settings.preview.prompts, testing::ElementsAre("p3r5on in a café, at night", "a dog"));
  expect_fate(imported, Fate::not_carried, "config.process.0.train.diff_output_preservation");
  expect_fate(imported, Fate::no_effect, "config.process.0.network.linear_alpha");
}

TEST(AiToolkit, TakesAnEditLoKrFromItsWindowsJson) {
  const std::string job =
      R"({"config": {"process": [{"model": {"arch": "flux2_klein_9b"}, "network": {"type": "lokr", "lokr_factor": 8},
          "datasets": [{"folder_path": "/after", "control_path_1": "/before", "control_path_2": "/more"}],
          "sample": {"samples": [{"prompt": "make it red", "ctrl_img_1": "/a.png"}]}}]}})";
  const Import imported = import_alone(job);
  expect_settings(
      imported,
      "adapter.kind=lokr; adapter.factor=8; dataset.0.references=/before; preview.references=/a.png");
  EXPECT_EQ(imported.settings.adapter.rank, find_setting("adapter.rank")->range->high);
  expect_fate(imported, Fate::not_carried, "config.process.0.datasets.0.control_path_2");
  expect_fate(import_alone(replace_all(job, "flux2_klein_9b", "krea2:o_edit")), Fate::not_carried,
              "config.process.0.datasets.0.control_path_1");
}

TEST(AiToolkit, NamesWhatItCannotTake) {
  const auto refused = [](const std::string& from, const std::string& to, const std::string& cause) {
    EXPECT_THAT([&] { import_alone(replace_all(sample_config("ai-toolkit.yaml"), from, to)); },
                refuses_with(cause));
  };
  refused("zimage:turbo", "wan21", "for wan21");
  refused("sd_trainer", "slider", "slider");
  refused("  network:", "  other:", "full fine-tune");
  refused("\"photos\"", R"("D:\photos")", "single quotes");
  refused("job: extension", "job: &self [*self]", "nested");
}

TEST(OneTrainer, TakesATransformersSettings) {
  const Import imported = import_alone(
      R"({"training_method": "LORA", "model_type": "Z_IMAGE", "base_model_name": "Tongyi-MAI/Z-Image-Turbo",
          "transformer": {"weight_dtype": "INT_W8A8", "learning_rate": 2e-4, "offload_fraction": 0.6,
                          "model_name": "https://huggingface.co/org/name/blob/main/tuned.safetensors"},
          "unet": {"learning_rate": 1e-6, "weight_dtype": "NFLOAT_4"}, "train_dtype": "BFLOAT_16",
          "timestep_distribution": "LOGIT_NORMAL", "timestep_shift": 3, "layer_filter": "attention,w1"})");
  expect_settings(
      imported,
      "model.path=org/name/tuned.safetensors; precision.base=int8; precision.matmul=8bit; "
      "precision.compute=bf16; "
      "train.learning_rate=0.0002; adapter.text_encoder=false; train.timestep_shift=3; "
      "train.timestep_sampling=logit_normal; adapter.targets=[transformer.*attention*, transformer.*w1*]");
  expect_fate(imported, Fate::no_effect, "unet.learning_rate unet.weight_dtype");
  expect_settings(import_alone(R"({"training_method": "FINE_TUNE", "model_type": "ANIMA"})"),
                  "task=full; adapter.text_encoder=false");
  EXPECT_THAT([] { import_alone(R"({"training_method": "EMBEDDING", "model_type": "ANIMA"})"); },
              refuses_with("which Halftune lacks for Anima"));
}

}  // namespace
}  // namespace halftune
