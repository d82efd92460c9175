#include <rapidcheck.h>

#include <map>

#include "import/ledger.h"
#include "project/project.h"
#include "tests/import/import_checks.h"
#include "tests/support/mutation.h"

namespace halftune {
namespace {

const TextList& sample_names() {
  static const TextList names = {"gui.json",     "training.toml", "dataset.toml",   "onetrainer.json",
                                 "metadata.txt", "musubi.toml",   "ai-toolkit.yaml"};
  return names;
}

std::string project_of(const std::string& bytes) {
  return imported_project_text(import_alone(bytes), "/absent/new");
}

TEST(Import, WritesAProjectThatNamesWhatIsLeftAndNeverReplacesOne) {
  const ScratchFolder folder;
  const Import imported = import_config({folder.write("#my preset: 1.json", sample_config("gui.json"))});
  EXPECT_EQ(suggested_folder_name(imported), "my-preset-1");
  const Project project = write_imported_project(imported, folder / "new");
  EXPECT_EQ(load_project(folder / "new").settings.adapter.conv_rank, 8);
  const std::string text = read_file(project.file);
  EXPECT_THAT(text, testing::HasSubstr("# FILL IN dataset.0.path: img was not found."));
  EXPECT_THAT(text, testing::HasSubstr("#   lr_warmup = 10, "));
  EXPECT_THAT(text, testing::Not(testing::HasSubstr("hf_private")));
  EXPECT_THAT([&] { write_imported_project(import_alone("network_dim = 1"), folder / "new"); },
              refuses_with("already exists"));
  EXPECT_EQ(read_file(project.file), text);
}

TEST(Import, TakesTheChosenModelAndImages) {
  const ScratchFolder folder;
  const fs::path config = folder.write("dataset.toml", sample_config("dataset.toml"));
  folder.write("both/10_dog/a.png", "");
  folder.write("both/cat/a.png", "");
  const fs::path model = source_path("resources/demo/base.safetensors");
  expect_settings(
      import_config({config, model, folder / "both"}),
      concat("model.path=", model.string(), "; dataset.0.path=", (folder / "both/10_dog").string(),
             "; dataset.1.path=", (folder / "both/cat").string()));
  const Import one = import_config({config, "org/name", folder / "both/cat"});
  expect_settings(one, "model.path=org/name; dataset.0.path=" + (folder / "both/cat").string());
  EXPECT_THAT(one.missing, testing::Contains(testing::Field(&MissingPath::setting, "dataset.1.path")));
  EXPECT_THAT([&] { import_config({config, folder / "none.safetensors"}); },
              refuses_with("none.safetensors"));
  EXPECT_THAT([&] { import_config({config, model, folder / "none"}); }, refuses_with("is not a folder"));
}

TEST(Import, ReadsFilesAsWindowsEditorsSaveThem) {
  for (const std::string& name : sample_names()) {
    const std::string clean = sample_config(name);
    const std::string western = replace_all(clean, "é", "\xE9");
    std::string wide = "\xFF\xFE";
    for (const char letter : replace_all(western, "\n", "\r\n")) wide += std::string{letter, '\0'};
    for (const std::string& saved : {"\xEF\xBB\xBF" + clean, replace_all(clean, "\n", "\r\n"), wide}) {
      EXPECT_EQ(project_of(saved), project_of(clean)) << name;
    }
  }
}

TEST(Import, NamesTheCauseOfWhatItCannotRead) {
  const auto refused = [](const std::string& text, const std::string& cause) {
    EXPECT_THAT([&] { import_alone(text); }, refuses_with(cause)) << text.substr(0, 80);
  };
  refused(R"({"network_dim": 4, "learning_rate": "0,0001"})",
          "learning_rate is \"0,0001\", which is not a number");
  refused(R"({"network_dim": 4, "text_encoder_lr": "0,5"})", "decimal point");
  refused(R"({"network_dim": 4, "flip_aug": "maybe"})", "neither true nor false");
  refused(R"({"train_data_dir": "D:\photos"})", "Double each backslash");
  refused(R"(train_data_dir = "D:\photos")", "single quotes");
  refused(R"(train_data_dir = "D:\new")", "control character");
  refused(R"({"network_dim": 4, "noise_offset_type": "Multi"})", "neither Original nor Multires");
  refused(R"({"name": "a"})", "no settings that Halftune knows");
  refused("", "no settings that Halftune knows");
  refused(read_file(source_path("resources/demo/project.toml")), "Halftune project already");

  refused("{\"a\": " + std::string(500'000, '['), "nested");
  refused("ss_datasets=" + std::string(500'000, '['), "nested");
  refused("a" + replace_all(std::string(100'000, '#'), "#", ".a") + " = 1", "line 1");
  refused("{\"" + std::string(1000, 'a') + "\": 1}", "longer than");
  refused("{\"a\": [" + replace_all(std::string(most_config_keys, '#'), "#", "{},") + "{}]}",
          "more than 50000 keys");
  refused(replace_all(std::string(most_config_tables + 1, '#'), "#", "[[datasets]]\n"),
          "more than 500 entries");

  const ScratchFolder folder;
  const fs::path large = folder.write("large.json", std::string(largest_config_file + 1, ' '));
  EXPECT_THAT([&] { import_config({large}); }, refuses_with("large.json: is larger than"));
  EXPECT_THAT([&] { import_config({folder.path()}); }, refuses_with("is not a file"));
  EXPECT_THAT([&] { import_config({folder / "none.json"}); }, refuses_with("no such file"));
  folder.write("broken.toml", "[[datasets]\n");
  EXPECT_THAT([&] { import_config({folder.write("a.toml", "dataset_config = 'broken.toml'")}); },
              refuses_with("broken.toml, which it names: line 1"));
}

TEST(ImportProperty, ADamagedConfigIsRefusedOrGivesASoundProject) {
  EXPECT_TRUE(rc::check([] {
    RC_ASSERT(fault_of_importing(mutated(sample_config(*rc::gen::elementOf(sample_names())))) == "");
  }));
}

TEST(ImportProperty, AnyMixOfOptionsGivesASoundProjectAndListsEachKey) {
  const TextList numbers = {"0", "1", "0.5", "1e-4", "2", "16", "999", "1000", "-1", "1e30"};
  std::map<std::string, TextList> options = {
      {"optimizer_type", {"'AdamW'", "'Prodigy'", "'Adafactor'", "'DAdaptAdam'", "'Lion'"}},
      {"optimizer_args", {"['d_coef=2']", "['betas=0.5,0.6']", "['relative_step=False']"}},
      {"network_args", {"['conv_dim=4']", "['conv_alpha=4']", "['loraplus_lr_ratio=8']"}},
      {"lr_scheduler", {"'constant'", "'cosine_with_restarts'", "'polynomial'"}},
      {"loss_type", {"'l2'", "'huber'", "'l1'"}}};
  for (const std::string& name :
       split("shuffle_caption network_train_unet_only network_train_text_encoder_only", ' ')) {
    options[name] = {"true", "false"};
  }
  for (const std::string& name : split(
           "learning_rate unet_lr text_encoder_lr network_alpha keep_tokens caption_tag_dropout_rate huber_c "
           "lr_scheduler_num_cycles lr_warmup_steps min_timestep max_timestep max_train_steps "
           "max_train_epochs "
           "validation_split validate_every_n_steps resolution save_last_n_epochs seed",
           ' ')) {
    options[name] = numbers;
  }
  EXPECT_TRUE(rc::check([&] {
    std::string text = "network_dim = 8\n";
    std::string quoted = text;
    TextList names;
    for (const auto& [name, values] : options) {
      if (*rc::gen::element(false, true)) continue;
      const std::string value = *rc::gen::elementOf(values);
      text += concat(name, " = ", value, "\n");
      quoted += concat(name, " = ", values == numbers ? "'" + value + "'" : value, "\n");
      if (!name.ends_with("_args")) names.push_back(name);
    }
    const Import imported = import_alone(text);
    RC_ASSERT(fault_of(imported) == "");
    for (const std::string& name : names) RC_ASSERT(!key_of(imported, name).is_default);
    RC_ASSERT(project_text(import_alone(quoted).settings, "/absent") ==
              project_text(imported.settings, "/absent"));
  }));
}

TEST(Import, UsesOrNamesTheOtherFileOfAPair) {
  const ScratchFolder folder;
  const std::string datasets =
      "[general]\nflip_aug = true\n[[datasets]]\n[[datasets.subsets]]\nimage_dir = 'dog'\nnum_repeats = 12";
  folder.write("dog/a.png", "");
  folder.write("broken.json", "{");
  const fs::path training = folder.write("training.toml", "[network]\nnetwork_dim = 8");
  const fs::path data = folder.write("data.toml", datasets);
  const auto names = [](const std::string& files) { return testing::Contains(testing::HasSubstr(files)); };
  const Import both = import_config({training});
  expect_settings(both, "adapter.rank=8; dataset.0.repeats=12; dataset.0.flip=true; dataset.0.path=" +
                            (folder / "dog").string());
  EXPECT_THAT(both.warnings, names("data.toml"));
  EXPECT_THAT(import_config({data}).warnings, names("not read: training.toml."));

  const Import own = import_config({folder.write("own.toml", "train_data_dir = 'dog'")});
  expect_settings(own, "dataset.0.flip=false");
  EXPECT_THAT(own.warnings, names("not read: data.toml."));
  folder.write("more.toml", datasets);
  EXPECT_THAT(import_config({training}).warnings, names("not read: data.toml, more.toml."));
}

TEST(Import, SaysWhoseSettingsItCannotTake) {
  const auto refused = [](const std::string& text, const std::string& cause) {
    EXPECT_THAT([&] { import_alone(text); }, refuses_with(cause)) << text;
  };
  refused(R"({"model_name_or_path": "a/b", "finetuning_type": "lora", "learning_rate": 3e-4})",
          "LLaMA-Factory");
  refused("### model\nmodel_name_or_path: a/b\ncutoff_len: 256\nlearning_rate: 1.0e-4", "LLaMA-Factory");
  refused("base_model: a/b\ndatasets:\n  - path: c\nsequence_len: 512", "axolotl");
  refused(R"({"base_model": "a/b", "datasets": [{"path": "c"}], "sample_packing": true})", "axolotl");
  refused("model:\n  _component_: torchtune.models.qwen2.lora_qwen2_0_5b", "torchtune");
  refused(R"({"per_device_train_batch_size": 2, "learning_rate": 2e-4})", "for a language model");
  refused("[training]\nmax_seq_length = 512\nlearning_rate = 2e-4", "for a language model");
  refused(R"({"--model_family": "flux", "--learning_rate": 1e-4})", "SimpleTuner");
  refused("job: extension\nconfig:\n  process:\n    - training_folder: output", "ai-toolkit");
  refused("[[datasets]]\nvideo_directory = 'clips'", "musubi-tuner");
  refused(R"({"model": "a/b", "epochs": 3, "learning_rate": 2e-4})", "no settings that Halftune knows");
}

}  // namespace
}  // namespace halftune
