#include "project/project.h"

#include <cstdlib>

#include "base/seeds.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;
using Arguments = std::vector<std::string>;

constexpr const char* required_keys = "[model]\npath = 'model.safetensors'\n[[dataset]]\npath = 'photos'\n";

constexpr const char* full_project = R"(format = 1
task = "lora"

[model]
path = "../models/xl.safetensors"
prediction = "v"

[[dataset]]
path = "photos/"
trigger = "sks dog"

[[dataset]]
path = "/pictures/./more"

[adapter]
rank = 8
alpha = 4
targets = ["to_q", "unet.*.attn2.*"]
text_encoder = true

[train]
steps = 1.5e3
learning_rate = 2e-4
schedule = "linear"
resolution = 1024
device = "cuda:1"
recompute = "on"

[precision]
base = "bf16"
overrides = { vae = "fp32", unet.mid_block = "fp32", "unet.conv_in" = "fp16" }

[checkpoint]
every = 100

[preview]
every = 0
prompts = ["sks dog on a beach"]

[output]
dir = "runs"
name = "dog"
dtype = "fp32"
)";

class ProjectFile : public testing::Test {
 protected:
  Settings load(const std::string& text, const Arguments& arguments = {}) {
    return load_project(folder.write("project.toml", text), arguments).settings;
  }
  // The text starts on line 5.
  Settings load_with(const std::string& text, const Arguments& arguments = {}) {
    return load(required_keys + text, arguments);
  }
  auto loading(const std::string& text) {
    return [this, text] { load(text); };
  }
  auto adding(const std::string& text) { return loading(required_keys + text); }
  auto setting(const std::string& argument) {
    return [this, argument] { load_with("", {argument}); };
  }
  fs::path vae_written(const std::string& spelling) {
    return load("dataset.path = 'photos'\nmodel.path = 'm'\nmodel.vae = " + spelling).model.vae;
  }

  ScratchFolder folder;
};
using SetArgument = ProjectFile;

TEST_F(ProjectFile, AFullExampleLoads) {
  const Settings settings = load(full_project);
  EXPECT_EQ(settings.model.path, folder.path().parent_path() / "models/xl.safetensors");
  EXPECT_EQ(settings.model.prediction, Prediction::v);
  ASSERT_EQ(settings.datasets.size(), 2);
  EXPECT_EQ(settings.datasets[0].path, folder / "photos");
  EXPECT_EQ(settings.datasets[0].trigger, "sks dog");
  EXPECT_EQ(settings.datasets[1].path, "/pictures/more");
  EXPECT_EQ(settings.adapter.alpha, 4.0);
  EXPECT_THAT(settings.adapter.targets.patterns.value(), ElementsAre("to_q", "unet.*.attn2.*"));
  EXPECT_TRUE(settings.adapter.text_encoder);
  EXPECT_EQ(settings.train.steps, 1500);
  EXPECT_EQ(settings.train.learning_rate, 2e-4);
  EXPECT_EQ(settings.train.schedule, Schedule::linear);
  EXPECT_EQ(settings.train.recompute, Switch::on);
  EXPECT_THAT(settings.precision.overrides,
              ElementsAre(Pair("unet.conv_in", Precision::fp16), Pair("unet.mid_block", Precision::fp32),
                          Pair("vae", Precision::fp32)));
  EXPECT_EQ(settings.preview.every, 0);
  EXPECT_EQ(settings.output.dir, folder / "runs");
}

TEST_F(ProjectFile, OnlyAModelAndADatasetAreRequired) {
  const Settings settings = load("[model]\npath = 'm'\n[dataset]\npath = 'photos'");
  EXPECT_EQ(settings.datasets.size(), 1);
  EXPECT_EQ(settings.output.dir, folder / "output");
  EXPECT_EQ(settings.model.vae, "");
  EXPECT_EQ(settings.train.steps, std::nullopt);

  EXPECT_THAT(loading(""), refuses_with("project.toml: model.path is missing"));
  EXPECT_THAT(loading("model.path = 'm'"), refuses_with("Add a [[dataset]] table"));
  EXPECT_THAT(adding("[[dataset]]\ntrigger = 'sks'"), refuses_with("dataset.1.path is missing"));
}

TEST_F(ProjectFile, IsFoundFromItsFolderOrARelativePath) {
  EXPECT_THAT([&] { load_project(folder.path()); }, refuses_with("project.toml: there is no such project"));
  const fs::path file = folder.write("project.toml", required_keys);
  EXPECT_EQ(load_project(folder.path()).file, file);
  EXPECT_TRUE(fs::equivalent(load_project(fs::relative(file)).file, file));
  EXPECT_TRUE(load_project(fs::relative(file)).settings.model.path.is_absolute());

  fs::resize_file(folder.write("model.safetensors", ""), 2'000'000);
  EXPECT_THAT([&] { load_project(folder / "model.safetensors"); }, refuses_with("too large"));
}

TEST_F(ProjectFile, MayComeFromAWindowsEditor) {
  std::string utf16 = "\xFF\xFE";
  const std::string latin = replace_all(concat(required_keys, "trigger = 'caf\xE9'\n"), "\n", "\r\n");
  for (const char letter : latin) utf16 += {letter, '\0'};
  EXPECT_THAT([&] { load(latin); }, refuses_with(": is not text in UTF-8. Save it as UTF-8."));
  EXPECT_EQ(load(utf16).datasets[0].trigger, "café");
}

TEST_F(ProjectFile, PathsMayStartAtHomeOrUseBackslashes) {
  const char* home = std::getenv("HOME");
  if (home != nullptr) {
    EXPECT_EQ(vae_written("'~/vae'"), fs::path(home) / "vae");
  }
  EXPECT_EQ(vae_written("'~vae'"), folder / "~vae");
  EXPECT_EQ(vae_written(R"('models\new')"), folder / "models/new");
  EXPECT_EQ(vae_written(R"("models\\new" # not "\t")"), folder / "models/new");
  folder.write(R"(models\new)", "");
  EXPECT_EQ(vae_written(R"('models\new')"), folder / R"(models\new)");
}

TEST_F(ProjectFile, GoingUpFromALinkedFolderFollowsTheLink) {
  folder.write("real/dog/project.toml", "model.path = '../m'\ndataset.path = 'photos'");
  fs::create_directory_symlink(folder / "real/dog", folder / "link");
  EXPECT_EQ(load_project(folder / "link").settings.model.path, fs::canonical(folder / "real") / "m");
}

TEST_F(ProjectFile, AWindowsPathInDoubleQuotesGetsAHint) {
  for (const char* path : {R"("C:\Users\me")", R"("C:\temp\new")", R"("D:\models")", R"("photos\")"}) {
    EXPECT_THAT([&] { vae_written(path); }, AllOf(refuses_with("line 3"), refuses_with("single quotes")));
  }
  EXPECT_THAT(loading(R"(model = { vae = "日本語日本語", path = "é\n" })"),
              refuses_with(R"(path = "é\n" holds)"));
}

TEST_F(ProjectFile, UnknownNamesSuggestTheNearest) {
  EXPECT_THAT(adding("[train]\nlerning_rate = 1"),
              refuses_with("project.toml, line 6: train.lerning_rate is not a setting. "
                           "Did you mean train.learning_rate?"));
  EXPECT_THAT(adding("[train]\nrank = 4"), refuses_with("adapter.rank, under [adapter]?"));
  EXPECT_THAT(adding("[train]\nmax_train_steps = 4"), refuses_with("mean train.steps?"));
  EXPECT_THAT(adding("[train]\nzeal = 4"), refuses_with("The keys under [train] are steps, epochs"));
  EXPECT_THAT(adding("task = 'lora'"), refuses_with("task, at the top of the file?"));
  EXPECT_THAT(adding("[trian]"),
              refuses_with("line 5: [trian] is not a table of settings. Did you mean [train]?"));
  EXPECT_THAT(adding("[[datasets]]"), refuses_with("Did you mean [[dataset]]?"));
  EXPECT_THAT(adding("[optimizer]"), refuses_with("The tables are [model]"));
  EXPECT_THAT(adding("[[train]]"), refuses_with("Write [train]"));
  EXPECT_THAT(loading("dataset = 'photos'"), refuses_with("Write [[dataset]]"));
}

TEST_F(ProjectFile, AWrongValueNamesItsLineItsKeyAndWhatIsAccepted) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"task = 'hypernetwork'",
       "task cannot be \"hypernetwork\". Use lora, controlnet, embedding, full or dpo."},
      {"embedding.token = 'two words'", "one word, without spaces or commas"},
      {"embedding.vectors = 76", "from 1 to 75"},
      {"precision.base = 'int4'", "Use auto, fp16, bf16, fp32, int8, fp8 or nf4."},
      {"model.prediction = 'x'", "Use auto, epsilon or v."},
      {"model.path = ''", "model.path cannot be \"\""},
      {"adapter.rank = 0", "adapter.rank cannot be 0. Use a whole number from 1 to 1024."},
      {"adapter.rank = 1.5", "cannot be 1.5"},
      {"train.steps = '1.000'", "cannot be the text \"1.000\""},
      {"train.learning_rate = '0,001'", "cannot be the text \"0,001\""},
      {"adapter.rank = 2024-01-01", "a date"},
      {"adapter.rank.x = 1", "cannot be a table"},
      {"adapter.text_encoder = 1", "Use true or false."},
      {"adapter.targets = []", "Use attention, default, all or a list"},
      {"adapter.targets = ['']", "cannot be \"\""},
      {"train.learning_rate = 0", "above 0"},
      {"train.learning_rate = nan", "cannot be nan"},
      {"train.clip_norm = inf", "cannot be inf"},
      {"train.seed = 1e30", "a whole number"},
      {"train.resolution = 500", "a multiple of 8 from 16 to 4096"},
      {"preview.width = 8", "a multiple of 8 from 16 to 4096"},
      {"preview.prompts = ['a', 1]", "a list of texts"},
      {"train.device = 'cuda:'", "auto, cpu, cuda or cuda:N"},
      {"output.name = 'a/b'", "a plain file name"},
      {"output.name = '..'", "a plain file name"},
      {"precision.overrides.vea = 'fp32'", "cannot be \"vea\""},
      {"precision.overrides.vae = 'int8'", "fp16, bf16 or fp32"},
      {"precision.overrides.vae = 32", "vae is not text"},
      {"precision.overrides = { unet.a = 'fp32', 'unet.a' = 'fp16' }", "names unet.a twice"},
      {"precision.overrides = { unet = 'fp32', unet.a = 'fp16' }", "quote the part"},
      {"train.schedule = cosine", "`train.schedule = cosine` is not valid TOML"},
  };
  for (const auto& [line, words] : faults) {
    EXPECT_THAT(loading("\n" + line), AllOf(refuses_with("project.toml, line 2: "), refuses_with(words)))
        << line;
  }
}

TEST_F(ProjectFile, ANewerFormatIsReportedBeforeItsUnknownKeys) {
  EXPECT_THAT(loading("colour = 1\nformat = 2"), refuses_with("format 2 is from a newer Halftune"));
}

TEST_F(ProjectFile, StepsAndEpochsExcludeEachOther) {
  EXPECT_THAT(adding("[train]\nsteps = 1\nepochs = 1"), refuses_with("line 7: train.epochs and train.steps"));
  EXPECT_EQ(load_with("[train]\nsteps = 'auto'\nepochs = 3").train.epochs, 3);
}

TEST_F(ProjectFile, DamagedTextLoadsOrIsRefused) {
  const Arguments pieces = {"[", "]",  "{", "}", "\"", "'", "\\", "=", ".",
                            ",", "\n", "#", "-", "9",  "é", "я",  "“", " "};
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    std::string text = full_project;
    text.replace(random.below(text.size()), random.below(3), pieces[random.below(pieces.size())]);
    try {
      load(text);
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("project.toml"));
    }
  }
}

TEST_F(SetArgument, TakesTomlOrBareText) {
  const Settings settings =
      load_with("", {"output.name=123", "train.device=cuda:1", R"(preview.prompts=["a","b=c"])",
                     "adapter.targets=attention", "train.learning_rate = .5", "train.buckets=false",
                     "adapter.rank=2", "adapter.rank=4", "train.schedule='linear'",
                     R"(preview.negative_prompt="a" # "b")", R"(output.dir=runs\two)"});
  EXPECT_EQ(settings.output.name, "123");
  EXPECT_EQ(settings.train.device, "cuda:1");
  EXPECT_THAT(settings.preview.prompts, ElementsAre("a", "b=c"));
  EXPECT_EQ(settings.adapter.targets.preset, TargetPreset::attention);
  EXPECT_EQ(settings.train.learning_rate, 0.5);
  EXPECT_FALSE(settings.train.buckets);
  EXPECT_EQ(settings.adapter.rank, 4);
  EXPECT_EQ(settings.train.schedule, Schedule::linear);
  EXPECT_EQ(settings.preview.negative_prompt, R"("a" # "b")");
  EXPECT_EQ(settings.output.dir, folder / "runs/two");
}

TEST_F(SetArgument, StepsAndEpochsReplaceEachOther) {
  EXPECT_EQ(load_with("[train]\nepochs = 3", {"train.steps=7"}).train.epochs, std::nullopt);
  EXPECT_EQ(load_with("[train]\nsteps = 3", {"train.epochs=7"}).train.steps, std::nullopt);
  EXPECT_EQ(load_with("[train]\nepochs = 3", {"train.steps=auto"}).train.epochs, 3);
}

TEST_F(SetArgument, ChangesOneOverrideOrAll) {
  const std::string text = "[precision.overrides]\nunet = 'bf16'";
  EXPECT_THAT(load_with(text, {"precision.overrides.unet.mid_block=fp32"}).precision.overrides,
              ElementsAre(Pair("unet", Precision::bf16), Pair("unet.mid_block", Precision::fp32)));
  EXPECT_THAT(load_with(text, {R"(precision.overrides={vae="fp16"})"}).precision.overrides,
              ElementsAre(Pair("vae", Precision::fp16)));
  EXPECT_THAT(load_with(text, {"precision.overrides.unet=auto"}).precision.overrides, IsEmpty());
}

TEST_F(SetArgument, AddressesAndAddsDatasets) {
  const Settings settings = load("", {"model.path=m", "dataset.path=a", "dataset.trigger=auto",
                                      "dataset.1.path=b", "dataset[1].trigger=sks cat"});
  ASSERT_EQ(settings.datasets.size(), 2);
  EXPECT_EQ(settings.datasets[0].trigger, "auto");
  EXPECT_EQ(settings.datasets[1].path, folder / "b");
  EXPECT_EQ(settings.datasets[1].trigger, "sks cat");
  EXPECT_THAT(setting("dataset.5.path=x"), refuses_with("a new one would be dataset.1"));
}

TEST_F(SetArgument, UnsetsOptionalKeys) {
  const Settings settings =
      load(full_project, {"train.resolution=auto", "adapter.alpha=", "model.prediction=auto", "model.vae=v",
                          "model.vae=", "preview.prompts="});
  EXPECT_EQ(settings.train.resolution, std::nullopt);
  EXPECT_EQ(settings.adapter.alpha, std::nullopt);
  EXPECT_EQ(settings.model.prediction, std::nullopt);
  EXPECT_EQ(settings.model.vae, "");
  EXPECT_THAT(settings.preview.prompts, IsEmpty());
}

TEST_F(SetArgument, OtherTrainersNamesLeadToOurKeys) {
  for (const auto& [name, key] : {std::pair{"network_dim", "adapter.rank"},
                                  {"train.lr", "train.learning_rate"},
                                  {"lr_scheduler", "train.schedule"},
                                  {"Gradient-Checkpointing", "train.recompute"},
                                  {"cfg", "preview.guidance"},
                                  {"max_seq_length", "train.sequence_length"},
                                  {"load_in_4bit", "precision.base"},
                                  {"sample_steps", "preview.steps"},
                                  {"output_dir", "output.dir"},
                                  {"lora.alpha", "adapter.alpha"}})
    EXPECT_THAT(setting(concat(name, "=1")), refuses_with(concat("Did you mean ", key))) << name;
}

TEST_F(SetArgument, FaultsNameTheArgument) {
  EXPECT_THAT(setting("train.steps"), refuses_with("--set train.steps: a key or its value is missing"));
  EXPECT_THAT(setting("trian.steps=1"), refuses_with("Did you mean train.steps"));
  EXPECT_THAT(setting("rank=1"), refuses_with("Did you mean adapter.rank"));
  EXPECT_THAT(setting("train.steps.x=1"), refuses_with("is not a setting"));
  EXPECT_THAT(setting("train.steps=many"), refuses_with("--set train.steps=many: train.steps cannot be"));
  EXPECT_THAT(setting("train.steps=1\nx=2"), refuses_with("a whole number"));
  EXPECT_THAT(setting("train.clip_norm=1,5"), refuses_with("Use a number"));
  EXPECT_THAT(setting("train.clip_norm=infinity"), refuses_with("Use a number"));
  EXPECT_THAT(setting("adapter.rank="), refuses_with("a whole number"));
  EXPECT_THAT(setting("model.path="), refuses_with("model.path cannot be"));
  EXPECT_THAT(setting("preview.prompts=[a]"), refuses_with("not valid TOML"));
  EXPECT_THAT(setting("precision.overrides.vea="), refuses_with("cannot be \"vea\""));
  EXPECT_THAT(setting("dataset.trigger=caf\xE9"), refuses_with("not UTF-8"));
  EXPECT_THAT(setting(R"(model.path="C:\Users")"), refuses_with("single quotes"));
}

}  // namespace
}  // namespace halftune
