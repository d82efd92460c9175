#include "project/consistency.h"

#include "project/model_defaults.h"
#include "project/project.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

Settings settings_with(const std::vector<std::string>& keys) {
  return read_project("model.path = 'model'\n[[dataset]]\npath = 'photos'", "/dog/project.toml", keys)
      .settings;
}

auto requiring(const std::vector<std::string>& keys, Medium medium = Medium::images) {
  return [=] { require_consistent(settings_with(keys), medium); };
}

std::string warned_of(const std::vector<std::string>& keys) {
  return join(settings_warnings(settings_with(keys)), " ");
}

TEST(Consistency, EveryTaskIsSoundAtItsDefaultsAndIsRefusedForTheOtherMedium) {
  for (const std::string_view name : spellings(TaskKind{})) {
    const std::string task = concat("task=", name);
    const bool for_text = name == "dpo";
    EXPECT_NO_THROW(requiring({task}, for_text ? Medium::text : Medium::images)()) << task;
    EXPECT_EQ(warned_of({task}), "");
    if (name == "lora" || name == "full") {
      EXPECT_NO_THROW(requiring({task}, Medium::text)()) << task;
      continue;
    }
    EXPECT_THAT(requiring({task}, for_text ? Medium::images : Medium::text),
                refuses_with(for_text ? "is for language models. Use lora."
                                      : "is for diffusion models. Use lora, full or dpo."));
  }
}

TEST(Consistency, AKeyOrFlagThatTheFamilyIgnoresIsNamed) {
  const FamilySpec family{.title = "Mine", .idle_keys = {"model.clip_skip", "train.min_snr_gamma"}};
  EXPECT_THAT(settings_warnings(settings_with({"train.min_snr_gamma=5", "train.noise_offset=0.1"}),
                                Medium::images, &family),
              testing::ElementsAre("train.min_snr_gamma has no effect on Mine."));
  EXPECT_THAT(idle_flag_warnings(settings_with({"model.clip_skip=2"}), family),
              testing::ElementsAre("--clip-skip has no effect on this model."));
  EXPECT_THAT(project_text(settings_with({}), "/dog", Medium::images, &family),
              testing::Not(testing::HasSubstr("clip_skip")));
}

TEST(Consistency, EveryIdleKeyOfAFamilyExists) {
  for (const FamilySpec& family : families()) {
    for (const std::string& key : family.idle_keys) EXPECT_NE(find_setting(key), nullptr) << key;
  }
}

TEST(Consistency, SidesAreMultiplesOfTheFamilys) {
  const FamilySpec family{.title = "Mine", .side_multiple = 32};
  for (const std::string key :
       {"train.resolution", "dataset.0.resolution", "preview.width", "preview.height"}) {
    EXPECT_NO_THROW(require_suited_to(family, settings_with({key + "=992"})));
    EXPECT_THAT([&] { require_suited_to(family, settings_with({key + "=1000"})); },
                refuses_with(key + " is 1000, but the sides of Mine's images are multiples of 32. Use 992."));
  }
}

TEST(Consistency, NoModelCanBeDeclaredAFlowModel) {
  EXPECT_THAT([] { settings_with({"model.prediction=flow"}); }, refuses_with("Use auto, epsilon or v."));
}

TEST(ModelDefaults, FillOnlyWhatIsLeftOutAndDrawNoWarning) {
  for (const FamilySpec& family : families()) {
    const ModelSummary model{.family = family.name};
    const Settings filled = with_model_defaults(settings_with({}), model, /*bf16=*/true);
    EXPECT_THAT(settings_warnings(filled, family.medium, &family), testing::IsEmpty()) << family.name;
    const bool takes_bf16 = family.flow || (family.medium == Medium::text && family.prefers_bf16);
    EXPECT_EQ(filled.precision.floating(), takes_bf16 ? Precision::bf16 : Precision::fp16) << family.name;
    EXPECT_EQ(with_model_defaults(settings_with({"precision.base=nf4"}), model, true).precision.floating(),
              filled.precision.floating());
    EXPECT_EQ(with_model_defaults(settings_with({}), model, false).precision.floating(), Precision::fp16);

    const Settings own =
        with_model_defaults(settings_with({"precision.base=fp16", "preview.guidance=7"}), model, true);
    EXPECT_EQ(own.precision.floating(), Precision::fp16);
    EXPECT_EQ(own.preview.guidance, 7);
  }
  EXPECT_EQ(model_defaults_text(with_model_defaults({}, {.family = "sdxl"}, true)),
            R"({"precision.base":"fp16","precision.compute":"fp16","preview.guidance":7.0,)"
            R"("preview.sampler":"dpmpp_2m_karras","preview.steps":20})");
}

TEST(Consistency, AFormatMustBeOneOfTheTasks) {
  EXPECT_NO_THROW(requiring({"task=full", "output.format=diffusers"})());
  EXPECT_THAT(requiring({"task=full", "output.format=kohya"}),
              refuses_with("kohya is not a format for the task full. Use single_file or diffusers."));
  EXPECT_THAT(requiring({"task=controlnet", "output.format=single_file"}), refuses_with("Use diffusers."));
  EXPECT_THAT(requiring({"task=embedding", "output.format=gguf"}),
              refuses_with("not a format for a diffusion model. Use single_file."));
  EXPECT_THAT(requiring({"output.format=single_file"}), refuses_with("Use kohya or diffusers."));
}

TEST(Consistency, AnExportedFolderSparesTheRunsOwnFolders) {
  for (const char* name : {"output.name=checkpoints", "output.name=previews", "output.name=tensorboard"}) {
    EXPECT_THAT(requiring({name, "task=controlnet"}), refuses_with("output.name"));
    EXPECT_THAT(requiring({name, "task=full", "output.format=diffusers"}), refuses_with("output.name"));
    EXPECT_THAT(requiring({name}, Medium::text), refuses_with("output.name"));
    EXPECT_NO_THROW(requiring({name, "task=full"})());
  }
}

TEST(Consistency, RegularizationImagesNeedASubjectATaskThatTakesThemAndAPromptToBeDrawn) {
  const auto with_class = [](const std::string& key) {
    return requiring({"dataset.1.path=dogs", "dataset.1.prior=true", key});
  };
  EXPECT_NO_THROW(with_class("task=lora")());
  EXPECT_NO_THROW(with_class("task=full")());
  for (const char* task : {"task=embedding", "task=controlnet"}) {
    EXPECT_THAT(with_class(task),
                refuses_with("dataset.1.prior: regularization images are for the tasks lora and full"));
  }
  EXPECT_THAT(with_class("dataset.1.generate=4"), refuses_with("dataset.1.generate needs a prompt"));
  EXPECT_THAT(with_class("dataset.0.prior=true"), refuses_with("Add one with images of the subject"));
}

TEST(Consistency, CannyThresholdsComeInOrder) {
  EXPECT_NO_THROW(requiring({"task=controlnet", "controlnet.canny_low=200"})());
  EXPECT_THAT(requiring({"task=controlnet", "controlnet.canny_low=201"}), refuses_with("Swap them"));
}

TEST(Consistency, AKeyOfAnotherTaskIsNamedOnce) {
  EXPECT_EQ(warned_of({"task=full", "adapter.conv_rank=4"}),
            "adapter.conv_rank has no effect on the task full.");
  EXPECT_EQ(warned_of({"dataset.1.path=more", "dataset.1.controls=edges"}),
            "dataset.1.controls has no effect on the task lora.");
  EXPECT_EQ(warned_of({"task=full", "adapter.text_encoder=true"}), "");
}

TEST(Consistency, AKeyIsIdleUntilWhatItNeedsIsThere) {
  struct Case {
    std::string task, key, idle_with, in_use_with;
  };
  for (const auto& [task, key, idle_with, in_use_with] : std::vector<Case>{
           {"lora", "dataset.1.generate=4", "dataset.1.prior=false", "dataset.1.prior=true"},
           {"full", "train.prior_weight=0.5", "dataset.1.prior=false", "dataset.1.prior=true"},
           {"controlnet", "controlnet.canny_high=150", "dataset.1.controls=edges", "dataset.1.controls="},
           {"embedding", "embedding.vectors=2", "adapter.init_from=old.safetensors", "adapter.init_from="},
           {"embedding", "preview.ema=false", "train.ema_decay=0", "train.ema_decay=0.99"},
           {"full", "output.ema=false", "train.ema_decay=0", "train.ema_decay=0.99"}}) {
    std::vector<std::string> keys = {"task=" + task, "dataset.1.path=more", key};
    if (task == "controlnet") keys.emplace_back("dataset.0.controls=edges");
    keys.push_back(idle_with);
    EXPECT_THAT(warned_of(keys), testing::StartsWith(split(key, '=').front() + " has no effect without"));
    keys.back() = in_use_with;
    EXPECT_EQ(warned_of(keys), "") << key;
  }
}

}  // namespace
}  // namespace halftune
