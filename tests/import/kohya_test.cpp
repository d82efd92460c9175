#include "tests/import/import_checks.h"

namespace halftune {
namespace {

Import import_options(const std::string& lines) {
  return import_alone("network_module = 'networks.lora'\n" + lines);
}

TEST(KohyaGui, CarriesAPresetOver) {
  const Import imported = import_alone(sample_config("gui.json"));
  expect_settings(
      imported,
      "adapter.targets=all; adapter.conv_rank=8; adapter.conv_alpha=4; model.clip_skip=2;"
      "model.prediction=v; model.zero_terminal_snr=on; dataset.0.tag_dropout=0.1; dataset.0.keep_tags=1;"
      "train.epochs=6; train.cycles=6; train.learning_rate=0.0003; train.text_encoder_learning_rate=5e-05;"
      "train.lora_plus=16; train.beta2=0.99; train.weight_decay=0.1; train.noise_offset=0; train.seed=42;"
      "preview.prompts=[sks dog, sks dog, at night]; preview.negative_prompt=blurry; preview.width=640;"
      "preview.steps=28; preview.sampler=euler_a; output.name=café; model.path=D:/models/anime.safetensors");
  expect_fate(imported, Fate::no_effect, "noise_offset learning_rate seed");
  expect_fate(imported, Fate::not_carried, "lr_warmup save_every_n_epochs sample_prompts.1.width");
  EXPECT_EQ(key_of(imported, "huggingface_token").value, "(hidden)");
  EXPECT_EQ(missing_text(imported.missing.front()),
            R"(model.path: D:\models\anime.safetensors was not found)");
}

TEST(KohyaGui, CountsEpochsAndPercentagesInStepsOnceTheImagesAreThere) {
  const ScratchFolder folder;
  for (const char* name : {"a", "b", "c", "d", "e"}) folder.write(concat("img/10_dog/", name, ".png"), "");
  const Import imported = import_config({folder.write("presets/gui.json", sample_config("gui.json"))});
  // 50 examples in batches of 2, for 6 epochs.
  expect_settings(imported,
                  "train.warmup_steps=15; checkpoint.every=50; preview.every=25; dataset.0.repeats=auto;"
                  "dataset.0.path=" +
                      (folder / "img").string());
}

TEST(KohyaGui, ARateOfZeroLeavesThatPartUntrained) {
  expect_settings(import_alone(R"({"LoRA_type": "Standard", "unet_lr": 0.001, "text_encoder_lr": ""})"),
                  "adapter.text_encoder=false; train.learning_rate=0.001");
  expect_settings(
      import_alone(R"({"LoRA_type": "Standard", "unet_lr": 0, "text_encoder_lr": 0.002})"),
      "adapter.text_encoder=true; adapter.targets=[*.encoder.layers.*]; train.learning_rate=0.002");
  expect_settings(import_alone(R"({"unet_lr": 0, "text_encoder_lr": 0, "learning_rate": 0.003})"),
                  "adapter.text_encoder=true; adapter.targets=default; train.learning_rate=0.003");
}

TEST(KohyaGui, StandardIgnoresConvolutionsAndSdxlIgnoresClipSkip) {
  const Import imported =
      import_alone(R"({"LoRA_type": "Standard", "conv_dim": 8, "sdxl": true, "clip_skip": 2})");
  expect_settings(imported, "adapter.targets=default; adapter.conv_rank=auto; model.clip_skip=1");
  expect_fate(imported, Fate::no_effect, "conv_dim clip_skip");
}

TEST(SdScripts, TakesItsOwnDefaultsForWhatIsLeftOut) {
  const Import imported = import_options("");
  expect_settings(imported,
                  "adapter.rank=4; adapter.alpha=1; adapter.text_encoder=true; train.learning_rate=2e-06;"
                  "train.schedule=constant; train.steps=1600; train.buckets=false; precision.base=fp32; "
                  "output.dtype=fp32");
  EXPECT_TRUE(key_of(imported, "network_alpha").is_default);
  expect_settings(import_options("network_dim = 8\nnetwork_alpha = 0"), "adapter.alpha=8");
  expect_settings(import_options("max_train_steps = 10\nmax_train_epochs = 3"),
                  "train.epochs=3; train.steps=auto");
  expect_settings(import_options("unet_lr = 1e-3\nlearning_rate = 5e-4"),
                  "train.learning_rate=0.001; train.text_encoder_learning_rate=0.0005");
  expect_settings(import_options("lr_warmup_steps = 100"), "train.warmup_steps=0");
  expect_settings(import_options("[b]\nseed = 1\n[a]\nseed = 2"), "train.seed=2");
}

TEST(SdScripts, FollowsItsDatasetFileWhoseInnerTablesWin) {
  const ScratchFolder folder;
  folder.write("dataset.toml", sample_config("dataset.toml"));
  folder.write("pictures/10_dog/a.png", "");
  folder.write("masks/a.png", "");
  const Import imported = import_config({folder.write("training.toml", sample_config("training.toml"))});
  ASSERT_EQ(imported.settings.datasets.size(), 3);
  expect_settings(
      imported,
      concat("dataset.0.path=", (folder / "pictures/10_dog").string(),
             "; dataset.0.masks=", (folder / "masks").string(),
             "; dataset.0.repeats=1; dataset.1.repeats=5; dataset.0.keep_tags=1; dataset.1.keep_tags=2;"
             "dataset.0.flip=true; dataset.1.flip=false; dataset.0.trigger=sks dog; train.batch_size=2;"
             "train.resolution=1024; dataset.1.resolution=768; train.buckets=true; validation.share=0.1;"
             "validation.every=50; model.clip_skip=1; adapter.conv_rank=8; adapter.conv_alpha=1;"
             "adapter.dropout=0.2; train.optimizer=prodigy; train.prodigy_coefficient=2; train.beta2=0.99;"
             "train.weight_decay=0; train.warmup_steps=300; train.loss=huber; train.huber_c=0.2;"
             "train.huber_schedule=exponential; train.min_timestep=100; train.max_timestep=900"));
  expect_fate(imported, Fate::not_carried,
              "dataset_config.datasets.1.batch_size "
              "training.text_encoder_lr network.network_args.rank_dropout");
  expect_fate(imported, Fate::no_effect, "training.train_batch_size training.keep_tokens model.clip_skip");
  expect_settings(imported, "dataset.1.prior=false; dataset.2.prior=true; dataset.2.keep_tags=2");
  ASSERT_EQ(imported.missing.size(), 2);
  EXPECT_EQ(imported.missing[0].setting, "dataset.1.path");
  expect_fate(import_alone(sample_config("training.toml")), Fate::not_carried, "training.dataset_config");
}

TEST(SdScripts, ClassTokensBecomeTheTriggerUnlessTheFolderGivesThem) {
  const std::string subset = "[[datasets]]\n[[datasets.subsets]]\nclass_tokens = 'dog'\nimage_dir = ";
  expect_settings(import_alone(subset + R"('a\10_dog')"), "dataset.0.trigger=");
  expect_settings(import_alone(subset + "'a/my_dog'"), "dataset.0.trigger=dog");
}

TEST(SdScripts, ReadsItsFileOfPrompts) {
  const ScratchFolder folder;
  folder.write("prompts.txt", "\xEF\xBB\xBFsks dog --l 5.5 --d 9\r\n");
  const fs::path config =
      folder.write("a.toml", "network_dim = 4\nsample_prompts = 'prompts.txt'\nsample_every_n_steps = 30");
  expect_settings(import_config({config}),
                  "preview.prompts=[sks dog]; preview.guidance=5.5; preview.seed=9; preview.every=30");
}

TEST(SdScripts, ARateOfOneNeverReachesAnOptimizerThatWouldStepByIt) {
  for (const char* name : {"AdamW", "Adafactor", "Lion", "AdamW8bit", "some.module.Automagic"}) {
    const Import imported = import_options(concat("learning_rate = 1.0\noptimizer_type = '", name, "'"));
    expect_settings(imported, "train.learning_rate=0.0001");
    expect_fate(imported, Fate::not_carried, "learning_rate");
  }
  for (const char* name : {"Prodigy", "DAdaptation", "DAdaptLion", "prodigyplus.ProdigyPlusScheduleFree"}) {
    expect_settings(import_options(concat("learning_rate = 1.0\noptimizer_type = '", name, "'")),
                    "train.learning_rate=1; train.optimizer=prodigy");
  }
  expect_settings(import_options("learning_rate = 1e-4\noptimizer_type = 'Prodigy'"),
                  "train.learning_rate=1");
}

TEST(SdScripts, ListsUnknownKeysAndValuesOutOfRange) {
  const Import imported =
      import_options("novelty = 3\nnovel_flag = false\nnetwork_dim = 5000\nlr_scheduler = 'rex'");
  expect_fate(imported, Fate::not_carried, "novelty network_dim lr_scheduler");
  expect_fate(imported, Fate::no_effect, "novel_flag");
  EXPECT_EQ(key_of(imported, "network_dim").reason, "adapter.rank takes a whole number from 1 to 1024.");
}

TEST(SdScripts, TakesLoconAndRefusesOtherKindsOfTraining) {
  const std::string lycoris = "network_module = 'lycoris.kohya'\nnetwork_dim = 16\nnetwork_alpha = 8\n";
  expect_settings(import_alone(lycoris + "network_args = ['algo=locon', 'conv_dim=4']"),
                  "adapter.targets=all; adapter.conv_rank=4; adapter.conv_alpha=8");
  expect_settings(import_alone(lycoris + "network_args = ['preset=attn-mlp']"), "adapter.targets=default");
  EXPECT_THAT([&] { import_alone(lycoris + "network_args = ['algo=boft']"); },
              refuses_with("algo is \"boft\""));
  EXPECT_THAT([] { import_alone("network_module = 'networks.lora_flux'"); }, refuses_with("lora_flux"));
  EXPECT_THAT([] { import_alone(R"({"LoRA_type": "Standard", "sd3_checkbox": true})"); },
              refuses_with("SD3"));
}

TEST(SdScripts, TakesTheKindsOfLycoris) {
  const auto with = [](const std::string& arguments, int rank = 16) {
    return import_alone(concat("network_module = 'lycoris.kohya'\nnetwork_dim = ", rank,
                               "\nnetwork_dropout = 0.1\nnetwork_args = [", arguments, "]"));
  };
  expect_settings(with("'algo=loha'"), "adapter.kind=loha; adapter.dropout=0");
  expect_settings(with("'algo=lokr', 'factor=8'"), "adapter.kind=lokr; adapter.factor=8; adapter.rank=16");
  expect_settings(with("'algo=lokr', 'factor=-1'", 10000), "adapter.factor=auto; adapter.rank=1024");
  expect_settings(with("'algo=lokr', 'full_matrix=True'"), "adapter.rank=1024");
  expect_settings(with("'algo=lokr', 'full_matrix=True', 'conv_dim=4'"), "adapter.conv_rank=auto");
  expect_settings(with("'algo=lokr', 'preset=attn-only', 'conv_dim=0'"), "adapter.targets=attention");
  expect_settings(with("'algo=lokr', 'conv_dim=0'"), "adapter.targets=default");
  const Import own =
      import_alone("network_module = 'networks.lokr'\nnetwork_args = ['factor=4', 'loraplus_lr_ratio=4']");
  expect_settings(own, "adapter.kind=lokr; adapter.factor=4; adapter.targets=default; train.lora_plus=1");
  expect_fate(own, Fate::not_carried, "network_args.loraplus_lr_ratio");
  expect_settings(import_alone("network_module = 'networks.loha'"), "adapter.kind=loha");
  expect_settings(with("'dora_wd=True'"), "adapter.kind=dora; adapter.dropout=0.1");
  expect_fate(with("'dora_wd=True'"), Fate::approximated, "network_args.dora_wd");
  expect_fate(with("'dora_wd=True', 'wd_on_output=False'"), Fate::carried, "network_args.dora_wd");
  expect_fate(with("'algo=loha', 'dora_wd=True', 'use_tucker=True'"), Fate::not_carried,
              "network_args.dora_wd network_args.use_tucker");
  expect_settings(import_alone(R"({"LoRA_type": "LyCORIS/LoKr", "factor": 4})"),
                  "adapter.kind=lokr; adapter.factor=4");
}

TEST(SdScripts, SaysThatATxtFileWinsOverACaptionFile) {
  const Import imported = import_options("caption_extension = '.caption'");
  expect_fate(imported, Fate::approximated, "caption_extension");
  EXPECT_THAT(key_of(imported, "caption_extension").reason, testing::HasSubstr(".txt"));
  expect_fate(import_options("caption_extension = '.txt'"), Fate::carried, "caption_extension");
}

TEST(SdScripts, ARateOfZeroLeavesThatPartUntrained) {
  const Import no_unet = import_options("unet_lr = 0\nlearning_rate = 1e-4\ntext_encoder_lr = 5e-5");
  expect_settings(
      no_unet, "adapter.targets=[*.encoder.layers.*]; adapter.text_encoder=true; train.learning_rate=5e-05");
  expect_fate(no_unet, Fate::carried, "unet_lr text_encoder_lr");
  const Import no_text = import_options("unet_lr = 1e-4\ntext_encoder_lr = [0.0, 0.0]");
  expect_settings(no_text, "adapter.targets=default; adapter.text_encoder=false");
  expect_fate(no_text, Fate::carried, "text_encoder_lr");
  const Import second = import_options("unet_lr = 1e-4\ntext_encoder_lr = [0.0, 5e-5]");
  expect_settings(second, "train.text_encoder_learning_rate=5e-05");
  expect_fate(second, Fate::approximated, "text_encoder_lr");
  expect_fate(import_options("unet_lr = 0\ntext_encoder_lr = 0"), Fate::not_carried, "unet_lr");
}

TEST(SdScripts, TakesTheDropoutThatTheNetworkReads) {
  const std::string argument = "network_args = ['dropout=0.1']\n";
  const std::string lycoris = "network_module = 'lycoris.kohya'\n" + argument;
  expect_settings(import_alone(lycoris), "adapter.dropout=0.1");
  const Import both = import_alone(lycoris + "network_dropout = 0.2");
  expect_settings(both, "adapter.dropout=0.1");
  expect_fate(both, Fate::carried, "network_args.dropout");
  expect_fate(both, Fate::no_effect, "network_dropout");

  expect_fate(import_options(argument + "network_dropout = 0.1"), Fate::carried,
              "network_dropout network_args.dropout");
  const Import unread = import_options(argument);
  expect_settings(unread, "adapter.dropout=0");
  expect_fate(unread, Fate::no_effect, "network_args.dropout");
}

TEST(LoraMetadata, KnowsTheModulesUnderOtherPackages) {
  const auto with = [](const std::string& name) { return import_alone("ss_network_module=" + name); };
  for (const char* name : {"sd_scripts.networks.lora", "network.lora"}) {
    expect_fate(with(name), Fate::carried, "ss_network_module");
  }
  for (const char* name : {"sd_scripts.networks.lora_fa", "sd_scripts.networks.dylora"}) {
    expect_fate(with(name), Fate::approximated, "ss_network_module");
  }
  EXPECT_THAT([&] { with("sd_scripts.networks.lora_flux"); }, refuses_with("lora_flux"));
}

TEST(LoraMetadata, TakesAnAlphaThatIsNotStatedFromTheTensors) {
  const ScratchFolder folder;
  const std::string one_half("\0\0\0\x3F", 4);
  const auto with_tensors = [&](const char* lines) {
    TensorFile file = lora_with(lines);
    for (const auto& named : lora_with("").tensors) {
      file.tensors[replace_all(named.first, "lora_down.weight", "alpha")] = {"F32", {}, bytes_of(one_half)};
    }
    write_safetensors(folder / "a.safetensors", file);
    return import_config({folder / "a.safetensors"});
  };
  for (const char* lines : {"ss_network_dim=2", "ss_network_dim=None\nss_network_alpha=1"}) {
    expect_settings(with_tensors(lines), "adapter.rank=2; adapter.alpha=0.5");
    expect_settings(import_alone(lines), "adapter.rank=2; adapter.alpha=2");
  }
  expect_settings(with_tensors("ss_network_dim=2\nss_network_alpha=4"), "adapter.alpha=4");
}

TEST(LoraMetadata, CarriesKohyasKeysOver) {
  const Import imported = import_alone(sample_config("metadata.txt"));
  expect_settings(
      imported,
      "model.prediction=v; model.clip_skip=1; adapter.rank=32; adapter.alpha=16; adapter.targets=all;"
      "adapter.conv_rank=8; adapter.conv_alpha=1; adapter.text_encoder=true; train.steps=700;"
      "train.warmup_steps=70; train.learning_rate=0.0002; train.text_encoder_learning_rate=5e-05;"
      "train.optimizer=adamw8bit; train.beta2=0.99; train.weight_decay=0.1; train.lora_plus=4; train.seed=7;"
      "train.batch_size=3; train.resolution=768; dataset.0.repeats=10; dataset.1.repeats=2; output.name=dog");
  EXPECT_TRUE(groups_of(imported, Fate::not_carried).empty());
  EXPECT_EQ(imported.missing.at(1).named, "10_sks dog");
}

TEST(LoraMetadata, ReadsDatasetsAndTheRankOfAResizedLora) {
  const Import imported = import_alone(
      "ss_network_dim=Dynamic\nss_network_alpha=Dynamic\n"
      R"(ss_datasets=[{"batch_size_per_device": 2, "resolution": [640, 640], "tag_frequency": {"a": {"b": 1}},)"
      R"( "subsets": [{"image_dir": "dog", "num_repeats": 3, "flip_aug": true, "img_count": 9}]}])");
  expect_settings(imported,
                  "adapter.rank=2; adapter.alpha=2; train.batch_size=2; train.resolution=640;"
                  "dataset.0.repeats=3; dataset.0.flip=true");
  expect_fate(imported, Fate::no_effect, "ss_datasets.0.tag_frequency ss_datasets.0.subsets.0.img_count");
}

TEST(LoraMetadata, RefusesAFileWithoutSettings) {
  const ScratchFolder folder;
  write_safetensors(folder / "bare.safetensors", lora_with("format=pt"));
  EXPECT_THAT([&] { import_config({folder / "bare.safetensors"}); }, refuses_with("no training settings"));
  EXPECT_THAT([] { import_config({source_path("resources/demo/base.safetensors")}); },
              refuses_with("is a Stable Diffusion checkpoint"));
  EXPECT_THAT([] { import_alone("ss_network_dim=4\nss_base_model_version=flux1"); }, refuses_with("flux1"));
}

TEST(Kohya, SwapsNoBlocksOfStableDiffusion) {
  expect_fate(import_alone("network_dim = 8\nblocks_to_swap = 10\ncpu_offload_checkpointing = true"),
              Fate::no_effect, "blocks_to_swap cpu_offload_checkpointing");
}

}  // namespace
}  // namespace halftune
