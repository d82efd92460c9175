#include "tests/import/import_checks.h"

namespace halftune {
namespace {

TEST(KohyaTasks, RegularisationFoldersBecomeRegularizationImagesThatAnEpochDoesNotCount) {
  const ScratchFolder folder;
  for (const char* name : {"img/5_sks dog/a", "img/5_sks dog/b", "img/reg/1_dog/a"})
    folder.write(concat(name, ".png"), "");
  const Import imported = import_config({folder.write("a.toml", R"(
      network_dim = 4
      train_data_dir = "img"
      reg_data_dir = "img/reg"
      prior_loss_weight = 0.5
      flip_aug = true
      save_every_n_epochs = 1)")});
  expect_settings(imported,
                  concat("dataset.0.prior=false; dataset.0.exclude=[reg/1_dog/a.png]; dataset.1.prior=true;"
                         "dataset.1.flip=true; train.prior_weight=0.5; checkpoint.every=10; dataset.1.path=",
                         (folder / "img/reg").string()));
  expect_fate(imported, Fate::approximated, "reg_data_dir max_train_steps");
  EXPECT_THAT(key_of(imported, "max_train_steps").reason, testing::HasSubstr("twice as often"));
  expect_fate(import_alone("network_dim = 4\nprior_loss_weight = 0.5"), Fate::no_effect, "prior_loss_weight");
}

TEST(KohyaTasks, TheSubjectComesBeforeItsClass) {
  const std::string classes =
      "[[datasets]]\n[[datasets.subsets]]\nimage_dir = '/reg'\nis_reg = true\nclass_tokens = 'dog'\n";
  expect_settings(import_alone(classes + "[[datasets.subsets]]\nimage_dir = '/img'"),
                  "dataset.0.path=/img; dataset.1.path=/reg; dataset.1.prior=true; dataset.1.trigger=dog");
  expect_settings(import_alone(classes), "dataset.0.prior=false; dataset.1.prior=true");
  expect_settings(import_alone("ss_network_dim=2\nss_prior_loss_weight=0.3\n"
                               R"(ss_dataset_dirs={"9_sks": {"n_repeats": 9}})"
                               "\n"
                               R"(ss_reg_dataset_dirs={"2_dog": {"n_repeats": 2}})"),
                  "dataset.0.repeats=9; dataset.1.repeats=2; dataset.1.prior=true; train.prior_weight=0.3");
}

TEST(KohyaTasks, AGuiPresetWithoutANetworkIsForAWholeModel) {
  const std::string preset =
      R"("train_data_dir": "img", "learning_rate": "1e-5", "stop_text_encoder_training": 0})";
  expect_settings(import_alone("{" + preset),
                  "task=full; adapter.text_encoder=true; train.learning_rate=1e-05");
  expect_settings(import_alone(R"({"LoRA_type": "Standard", )" + preset), "task=lora; adapter.rank=4");
  expect_settings(import_alone(R"({"network_alpha": 2, )" + preset), "task=lora; adapter.alpha=2");

  const Import sdxl = import_alone(
      R"({"sdxl": true, "learning_rate_te": 1e-6, "learning_rate_te1": 3e-6, "learning_rate_te2": 0,
                                       "save_model_as": "diffusers_safetensors", )" +
      preset);
  expect_settings(
      sdxl, "adapter.text_encoder=true; train.text_encoder_learning_rate=3e-06; output.format=diffusers");
  expect_fate(sdxl, Fate::not_carried, "learning_rate_te2");
  expect_fate(sdxl, Fate::no_effect, "learning_rate_te");

  const Import tuning = import_alone(
      R"({"image_folder": "/img", "dataset_repeats": "50", "batch_size": "8", "train_batch_size": 4,
                                         "train_text_encoder": false, "sdxl_checkbox": true, "clip_skip": 2, "create_caption": true})");
  expect_settings(
      tuning,
      "task=full; dataset.0.path=/img; dataset.0.repeats=50; train.batch_size=4; train.buckets=true;"
      "adapter.text_encoder=false; model.clip_skip=1");
  expect_fate(tuning, Fate::no_effect, "batch_size create_caption");
}

TEST(KohyaTasks, EachScriptForAWholeModelHasItsOwnRuleForTheTextEncoder) {
  const auto with = [](const std::string& lines) { return import_alone("learning_rate = 1e-5\n" + lines); };
  expect_settings(with("learning_rate_te = 2e-6"),
                  "task=full; adapter.text_encoder=true; train.text_encoder_learning_rate=2e-06");
  for (const char* lines :
       {"stop_text_encoder_training = -1", "learning_rate_te = 0", "train_text_encoder = false",
        "learning_rate_te = 2e-6\nin_json = 'a.json'", "learning_rate_te1 = 2e-6"}) {
    expect_settings(with(lines), "task=full; adapter.text_encoder=false");
  }
  expect_fate(with("stop_text_encoder_training = 300"), Fate::not_carried, "stop_text_encoder_training");
  expect_fate(with("train_text_encoder = true\nlearning_rate_te1 = 2e-6\nlearning_rate_te2 = 2e-6"),
              Fate::carried, "learning_rate_te1 learning_rate_te2");
  expect_settings(with(""), "task=lora");
  expect_fate(with(""), Fate::approximated, "network_module");
}

TEST(KohyaTasks, TextualInversionKeepsItsTokenWordAndVectors) {
  const Import imported =
      import_alone(R"({"token_string": "zxc", "init_word": "dog", "num_vectors_per_token": 8, "weights": "",
      "template": "style template", "learning_rate": 0.005, "reg_data_dir": "reg", "prior_loss_weight": 2})");
  expect_settings(imported,
                  "task=embedding; embedding.token=zxc; embedding.start_word=dog; embedding.vectors=8;"
                  "dataset.0.trigger=zxc; train.learning_rate=0.005");
  EXPECT_EQ(imported.settings.datasets.size(), 1);
  EXPECT_EQ(key_of(imported, "num_vectors_per_token").value, "8") << "it is no secret";
  expect_fate(imported, Fate::approximated, "template");
  expect_fate(imported, Fate::not_carried, "reg_data_dir");
  expect_settings(import_alone("token_string = 'zxc'\nweights = '/a.safetensors'\nnum_vectors_per_token = 2"),
                  "adapter.init_from=/a.safetensors; embedding.vectors=1; dataset.0.trigger=");
}

TEST(KohyaTasks, ConditioningImagesAreAControlNetsControls) {
  const std::string controls = "conditioning_data_dir = '/edges'\n";
  const Import imported =
      import_alone(controls + "controlnet_model_name_or_path = '/canny.safetensors'\ncontrol_net_lr = 1e-4");
  expect_settings(imported,
                  "task=controlnet; dataset.0.controls=/edges; dataset.0.masks=auto; "
                  "adapter.init_from=/canny.safetensors");
  expect_fate(imported, Fate::not_carried, "control_net_lr");
  expect_settings(import_alone(controls + "masked_loss = true"), "task=lora; dataset.0.masks=/edges");
  EXPECT_THAT([&] { import_alone(controls + "network_dim = 64"); }, refuses_with("LLLite"));
  EXPECT_THAT([&] { import_alone(controls + "cond_emb_dim = 32"); }, refuses_with("LLLite"));

  const ScratchFolder folder;
  for (const char* name : {"img/a", "img/b", "img/edges/a", "img/edges/b"})
    folder.write(concat(name, ".png"), "");
  folder.write("dataset.toml",
               "[[datasets]]\n[[datasets.subsets]]\nimage_dir = 'img'\nconditioning_data_dir = 'img/edges'");
  expect_settings(
      import_config({folder.write("a.toml", "dataset_config = 'dataset.toml'\nsave_every_n_epochs = 1")}),
      "task=controlnet; checkpoint.every=2; dataset.0.exclude=[]; dataset.0.controls=" +
          (folder / "img/edges").string());
}

TEST(KohyaTasks, AFolderForLogsAsksForTensorBoard) {
  const std::string logs = "network_dim = 4\nlogging_dir = 'logs'\n";
  expect_settings(import_alone(logs), "output.tensorboard=true");
  expect_settings(import_alone(logs + "log_with = 'wandb'"), "output.tensorboard=false");
  expect_settings(import_alone("network_dim = 4\nlog_with = 'tensorboard'"), "output.tensorboard=false");
}

}  // namespace
}  // namespace halftune
