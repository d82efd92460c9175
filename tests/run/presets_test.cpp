#include "project/consistency.h"
#include "project/validation.h"
#include "run/new_project.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

struct Situation {
  TaskKind task = TaskKind::lora;
  Goal goal = Goal::character;
  ModelSummary model{.family = "sd1", .resolution = 512};
  std::size_t images = 20;
  double gpu_gib = 7.8;  // 0: a CPU
  std::string trigger = "sks";
  std::optional<std::size_t> regularization_images;  // unset: no class folder
};

Settings preset_for(const Situation& situation) {
  CheckReport report{
      .model = situation.model,
      .device = situation.gpu_gib > 0 ? "cuda:0" : "cpu",
      .device_bytes = static_cast<std::int64_t>((situation.gpu_gib > 0 ? situation.gpu_gib : 64) * 0x1p30)};
  for (std::size_t index = 0; index < situation.images; ++index) {
    report.images.push_back({.caption = concat("image ", index)});
  }
  const bool sdxl = situation.model.family == "sdxl";
  if (situation.task == TaskKind::full) report.adapter_parameters = sdxl ? 2'567'000'000 : 860'000'000;
  if (situation.task == TaskKind::controlnet) report.adapter_parameters = sdxl ? 1'251'000'000 : 361'000'000;
  Settings plain{.task = situation.task,
                 .model = {.path = "/model"},
                 .datasets = {{.path = "/photos", .trigger = situation.trigger}}};
  if (situation.regularization_images) {
    plain.datasets.push_back({.path = "/dogs", .trigger = "a dog", .prior = true, .generate = 1});
    report.images.insert(report.images.end(), *situation.regularization_images,
                         {.caption = "a dog", .prior = true});
  }
  return with_presets(plain, situation.goal, report);
}

ModelSummary sdxl_model() { return {.family = "sdxl", .resolution = 1024}; }

TEST(Presets, FollowTheGoal) {
  const Settings character = preset_for({});
  EXPECT_EQ(character.adapter.rank, 16);
  EXPECT_TRUE(character.adapter.text_encoder);
  EXPECT_EQ(character.train.steps, 2000);
  EXPECT_EQ(character.train.warmup_steps, 100);
  EXPECT_EQ(character.checkpoint.every, 200);
  EXPECT_THAT(character.preview.prompts, testing::Each(testing::StartsWith("sks, ")));

  const Settings style = preset_for({.goal = Goal::style});
  EXPECT_EQ(style.adapter.rank, 32);
  EXPECT_EQ(style.adapter.targets.preset, TargetPreset::all);
  EXPECT_FALSE(style.adapter.text_encoder);
  EXPECT_EQ(preset_for({.goal = Goal::object}).train.steps, 1600);
}

TEST(Presets, SuitEveryFlowModelOnEveryGpu) {
  for (const FamilySpec& family : families()) {
    if (!family.flow) continue;
    const ModelSummary model{.family = family.name, .prediction = Prediction::flow, .resolution = 1024};
    for (const double gib : {0.0, 3.8, 7.8, 11.6, 23.6, 79.2}) {
      SCOPED_TRACE(concat(family.name, " in ", gib, " GiB"));
      const Settings style = preset_for({.goal = Goal::style, .model = model, .gpu_gib = gib});
      EXPECT_THAT(settings_warnings(style, Medium::images, &family), testing::IsEmpty());
      EXPECT_NO_THROW(require_suited_to(family, style));
      EXPECT_EQ(style.adapter.targets.preset, TargetPreset::standard);
      EXPECT_FALSE(preset_for({.model = model, .gpu_gib = gib}).adapter.text_encoder);
      if (gib != 7.8) {
        EXPECT_EQ(style.train.resolution, gib == 0 ? 512 : gib < 4 ? 768 : 1024);
      }
      if (gib != 23.6) {
        EXPECT_EQ(style.train.batch_size, gib > 70 ? 2 : 1);
      }
    }
  }
}

TEST(Presets, AFlowModelIsOffloadedInEightBitsAtMost) {
  const BaseChoice choice = choose_base(
      [](BasePrecision) {
        return CheckReport{.model = {.medium = Medium::images}, .memory = {.offloaded = 3}};
      },
      BasePrecision::bf16);
  EXPECT_EQ(choice.base, BasePrecision::int8);
}

TEST(Presets, ANameOnlyHintsAtTheVariant) {
  for (const char* name : {"flux-2-klein-base-4b.safetensors", "krea2_raw_bf16.gguf", "Z-Image-De-Turbo"})
    EXPECT_EQ(variant_hint(name), Variant::base) << name;
  EXPECT_EQ(variant_hint("/base/z_image_turbo_bf16.safetensors"), Variant::distilled);
  EXPECT_EQ(variant_hint("flux-2-klein-4b-drawings.safetensors"), std::nullopt);
}

TEST(Presets, StepsGrowWithTheImagesWithinLimits) {
  EXPECT_EQ(preset_for({.images = 1}).train.steps, 1000);
  EXPECT_EQ(preset_for({.images = 200}).train.steps, 3000);
  EXPECT_EQ(preset_for({.images = 5000}).train.steps, 15000);
}

TEST(Presets, FitTheGpu) {
  const Settings small = preset_for({.gpu_gib = 5.8});
  EXPECT_EQ(small.train.batch_size, 1);
  EXPECT_FALSE(small.adapter.text_encoder);
  const Settings large = preset_for({.gpu_gib = 11.6});
  EXPECT_EQ(large.train.batch_size, 2);
  EXPECT_EQ(large.train.steps, 1000);
  EXPECT_GT(large.train.learning_rate, small.train.learning_rate);

  EXPECT_EQ(preset_for({.model = sdxl_model(), .gpu_gib = 5.8}).train.resolution, 768);
  EXPECT_EQ(preset_for({.model = sdxl_model(), .gpu_gib = 15.7}).train.batch_size, 1);
  const Settings sdxl = preset_for({.model = sdxl_model(), .gpu_gib = 23.6});
  EXPECT_EQ(sdxl.train.resolution, 1024);
  EXPECT_EQ(sdxl.train.batch_size, 2);
  EXPECT_FALSE(sdxl.adapter.text_encoder);
}

TEST(Presets, ACpuGetsFewAndCheapPreviewsHoweverMuchMemoryItHas) {
  const Settings cpu = preset_for({.gpu_gib = 0});
  EXPECT_EQ(cpu.preview.prompts.size(), 1);
  EXPECT_EQ(cpu.preview.every, 400);
  EXPECT_EQ(cpu.preview.steps, 12);
  EXPECT_EQ(cpu.train.batch_size, 1);
  EXPECT_FALSE(cpu.adapter.text_encoder);
}

TEST(Presets, FollowTheModel) {
  EXPECT_EQ(preset_for({}).train.min_snr_gamma, 5);
  EXPECT_EQ(preset_for({.model = {.family = "sd1", .zero_terminal_snr = true, .resolution = 768}})
                .train.min_snr_gamma,
            0);
  const Settings toy = preset_for({.model = {.family = "sd1", .resolution = 64}, .gpu_gib = 0});
  EXPECT_EQ(toy.train.learning_rate, 4e-3);
  EXPECT_EQ(toy.train.threads, 1);
  EXPECT_EQ(toy.adapter.targets.preset, TargetPreset::all);
  EXPECT_THAT(toy.preview.prompts, testing::ElementsAre("image 0", "image 5", "image 10", "image 15"));
}

TEST(Presets, WithNoTriggerASubjectIsPreviewedFromItsCaptions) {
  EXPECT_THAT(preset_for({.images = 2, .trigger = ""}).preview.prompts,
              testing::ElementsAre("image 0", "image 1"));
  EXPECT_EQ(preset_for({.goal = Goal::style, .trigger = ""}).preview.prompts.at(0), "a village by a lake");
}

TEST(Presets, AControlNetTrainsLongAndOftenWithoutItsPrompt) {
  const Settings settings = preset_for({.task = TaskKind::controlnet, .images = 2100, .gpu_gib = 15.7});
  EXPECT_EQ(settings.train.learning_rate, 1e-5);
  EXPECT_EQ(settings.train.steps, 10500);
  EXPECT_EQ(settings.train.accumulation, 4);
  EXPECT_EQ(settings.train.min_snr_gamma, 5);
  EXPECT_EQ(settings.datasets.at(0).caption_dropout, 0.5);
  EXPECT_THAT(settings.preview.prompts, testing::ElementsAre("image 0", "image 700", "image 1400"));
  EXPECT_EQ(preset_for({.task = TaskKind::controlnet, .gpu_gib = 23.6}).train.batch_size, 4);
}

TEST(Presets, AnEmbeddingLearnsFastAndDoesNotDecay) {
  const Settings settings = preset_for({.task = TaskKind::embedding});
  EXPECT_EQ(settings.train.learning_rate, 2e-3);
  EXPECT_EQ(settings.train.weight_decay, 0);
  EXPECT_EQ(settings.embedding.vectors, 4);
  EXPECT_EQ(settings.checkpoint.keep, std::nullopt);
  EXPECT_THAT(settings.preview.prompts, testing::Each(testing::StartsWith("sks, ")));
}

TEST(Presets, AWholeModelLearnsSlowlyAndIsSavedSeldom) {
  const Settings settings = preset_for({.task = TaskKind::full, .gpu_gib = 23.6});
  EXPECT_EQ(settings.train.learning_rate, 2e-6);
  EXPECT_TRUE(settings.adapter.text_encoder);
  EXPECT_EQ(settings.checkpoint.every, 500);
  EXPECT_EQ(settings.checkpoint.keep, 2);
  EXPECT_EQ(settings.preview.every, 250);
  EXPECT_EQ(preset_for({.task = TaskKind::full, .images = 5000}).train.learning_rate, 1e-5);
}

TEST(Presets, TheOptimizerIsThriftierWhereAdamWCannotFit) {
  const auto ladder = [](TaskKind task, const ModelSummary& model) {
    std::vector<std::string> names;
    for (const double gpu_gib : {7.8, 11.6, 15.7, 23.6, 39.5, 79.2})
      names.push_back(
          name_of(preset_for({.task = task, .model = model, .gpu_gib = gpu_gib}).train.optimizer));
    return join(names, " ");
  };
  EXPECT_EQ(ladder(TaskKind::full, Situation().model), "adafactor adafactor adamw8bit adamw adamw adamw");
  EXPECT_EQ(ladder(TaskKind::full, sdxl_model()), "adafactor adafactor adafactor adafactor adamw8bit adamw");
  EXPECT_EQ(ladder(TaskKind::controlnet, Situation().model), "adafactor adamw adamw adamw adamw adamw");
  EXPECT_EQ(ladder(TaskKind::controlnet, sdxl_model()),
            "adafactor adafactor adafactor adafactor adamw adamw");
}

TEST(Presets, RegularizationImagesAreDrawnOnlyWhereThereAreNoneAndLengthenNoRun) {
  EXPECT_EQ(preset_for({.regularization_images = 0}).datasets.at(1).generate, 200);
  EXPECT_EQ(preset_for({.gpu_gib = 0, .regularization_images = 0}).datasets.at(1).generate, 16);
  const Settings own = preset_for({.trigger = "", .regularization_images = 500});
  EXPECT_EQ(own.datasets.at(1).generate, 0);
  EXPECT_EQ(own.train.steps, 2000);
  EXPECT_THAT(own.preview.prompts, testing::Each(testing::StartsWith("image")));
}

TEST(Presets, TheBaseIsTheMostExactThatFits) {
  const MemoryReport fits{.recomputed = 32};
  const MemoryReport offloads{.offloaded = 1};
  const MemoryReport fails{.problem = "It does not fit."};
  const auto chosen = [](const MemoryReport& fp16, const MemoryReport& int8, const MemoryReport& nf4) {
    const BaseChoice choice = choose_base([&](BasePrecision base) {
      return CheckReport{.model = {.medium = Medium::text},
                         .memory = base == BasePrecision::fp16   ? fp16
                                   : base == BasePrecision::int8 ? int8
                                                                 : nf4};
    });
    EXPECT_THAT(choice.reason, testing::StartsWith("precision.base is " + name_of(*choice.base)));
    return choice;
  };
  EXPECT_EQ(chosen(fits, fits, fits).base, BasePrecision::fp16);
  EXPECT_EQ(chosen(offloads, fits, fits).base, BasePrecision::int8);
  EXPECT_EQ(chosen(fails, fits, fits).base, BasePrecision::int8);
  EXPECT_EQ(chosen(fails, offloads, fits).base, BasePrecision::nf4);
  EXPECT_THAT(chosen(fails, offloads, fits).reason, testing::HasSubstr("less exact"));
  EXPECT_EQ(chosen(fails, offloads, offloads).base, BasePrecision::int8);
  EXPECT_THAT(chosen(fails, fails, fails).reason, testing::HasSubstr("does not fit"));
}

TEST(Presets, SetNoKeyThatTheirTaskIgnores) {
  for (const TaskKind task : {TaskKind::lora, TaskKind::controlnet, TaskKind::embedding, TaskKind::full}) {
    for (const Goal goal : {Goal::character, Goal::style, Goal::object}) {
      for (const ModelSummary& model :
           {Situation().model, sdxl_model(), {.family = "sd1", .resolution = 64}}) {
        for (const double gpu_gib : {0, 4, 80}) {
          const Settings settings =
              preset_for({.task = task, .goal = goal, .model = model, .gpu_gib = gpu_gib});
          EXPECT_NO_THROW(validate(settings));
          EXPECT_NO_THROW(require_consistent(settings));
          EXPECT_THAT(settings_warnings(settings), testing::IsEmpty());
          EXPECT_LT(settings.checkpoint.every, settings.train.steps);
        }
      }
    }
  }
}

TEST(Presets, AreAlwaysValidAndPreviewOnlyStepsThatAreSavedToo) {
  for (const Goal goal : {Goal::character, Goal::style, Goal::object}) {
    for (const std::size_t images : {1, 13, 3000}) {
      for (const double gpu_gib : {0, 4, 80}) {
        const Settings settings = preset_for({.goal = goal, .images = images, .gpu_gib = gpu_gib});
        EXPECT_NO_THROW(validate(settings));
        EXPECT_EQ(settings.preview.every % settings.checkpoint.every, 0);
        EXPECT_LT(settings.preview.every, settings.train.steps);
      }
    }
  }
}

}  // namespace
}  // namespace halftune
