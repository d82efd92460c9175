#include "run/new_project.h"

#include "tests/support/test_files.h"

namespace halftune {
namespace {

// Reports twelve images and SD 1.5 on a CPU.
class CheckingEngine final : public Engine {
 public:
  CheckReport check(const Project& project, const std::stop_token&) const override {
    during_check();
    return {.model = {.family = "sd1", .resolution = 512},
            .images = std::vector<CheckedImage>(12),
            .device = "cpu",
            .steps = project.settings.train.steps.value_or(0)};
  }
  Medium medium(const Settings& /*settings*/) const override { return Medium::images; }
  const FamilySpec* family(const ModelSettings&) const override { return &family_named("sd1"); }
  ModelSummary describe(const ModelSettings&) const override { throw RunError("unexpected"); }
  bool has_likeness_model() const override { return false; }
  void download_likeness_model(const std::function<void(ProgressEvent)>&,
                               const std::stop_token&) const override {}
  std::vector<std::pair<std::size_t, std::size_t>> look_alikes(const std::vector<fs::path>&,
                                                               const std::stop_token&) const override {
    return {};
  }
  FinishedEvent train(const TrainRequest&, Channel&) const override { throw RunError("unexpected"); }
  void sample(const SampleRequest&, Channel&) const override { throw RunError("unexpected"); }
  void sample_each(const std::vector<SampleRequest>&, Channel&,
                   const std::function<void(std::size_t)>&) const override {
    throw RunError("unexpected");
  }
  void chat(const SampleRequest&, Channel&, const std::function<void(Chat&)>&) const override {
    throw RunError("unexpected");
  }
  std::vector<CaptionerChoice> captioners(const std::string&, const FamilySpec*) const override { return {}; }
  void caption(const CaptionRequest&, Channel&, const TakeCaption&) const override {
    throw RunError("unexpected");
  }
  fs::path export_adapter(const ExportRequest&) const override { throw RunError("unexpected"); }
  fs::path merge(const MergeRequest&, Channel&) const override { throw RunError("unexpected"); }

  std::function<void()> during_check = [] {};
};

class NewProjects : public testing::Test {
 protected:
  CreatedProject create(const fs::path& name, const std::stop_token& stop = {}) {
    return create_project(engine,
                          {.folder = folder / name,
                           .model = {.path = folder / "model"},
                           .data = folder / "photos/",
                           .trigger = " sks "},
                          stop);
  }

  Settings create_with(NewProject request) {
    if (request.folder.empty()) request.folder = folder / "dog";
    request.model.path = folder / "model";
    request.data = folder / "photos";
    return load_project(create_project(engine, request).project.file).settings;
  }

  ScratchFolder folder;
  CheckingEngine engine;
};

TEST_F(NewProjects, TheFileAndTheReportHoldThePresets) {
  const CreatedProject created = create("dog/");
  const Project loaded = load_project(folder / "dog");
  EXPECT_EQ(created.project.file, loaded.file);
  EXPECT_EQ(loaded.settings.train.steps, 1200);
  EXPECT_EQ(created.project.settings.train.steps, 1200);
  EXPECT_EQ(created.report.steps, 1200);
  EXPECT_EQ(loaded.settings.datasets.at(0).path, folder / "photos");
  EXPECT_EQ(loaded.settings.datasets.at(0).trigger, "sks");
  EXPECT_EQ(loaded.settings.output.dir, folder / "dog/output");
}

TEST_F(NewProjects, TheAdapterIsNamedAfterTheFolderWherePossible) {
  EXPECT_EQ(create("who? me").project.settings.output.name, "who_ me");
  for (const std::string& name : {std::string(".hidden"), std::string("caf\xE9"), std::string(250, 'x')}) {
    EXPECT_EQ(create(name).project.settings.output.name, "adapter");
  }
}

TEST_F(NewProjects, OtherResultsAreNeverNamedAdapter) {
  EXPECT_EQ(create_with({.folder = folder / ".hidden", .task = TaskKind::full}).output.name, "model");
  EXPECT_EQ(create_with({.folder = folder / "previews", .task = TaskKind::controlnet}).output.name,
            "previews-controlnet");
}

TEST_F(NewProjects, ControlsAreForAControlNet) {
  EXPECT_THAT([&] { create_with({.controls = folder / "depth"}); }, refuses_with("--task controlnet"));
  EXPECT_EQ(
      create_with({.task = TaskKind::controlnet, .controls = folder / "depth/"}).datasets.at(0).controls,
      folder / "depth");
}

TEST_F(NewProjects, AClassPromptAddsAFolderToBeDrawn) {
  EXPECT_THAT([&] { create_with({.task = TaskKind::embedding, .class_prompt = "a dog"}); },
              refuses_with("not for embedding"));
  EXPECT_THAT([&] { create_with({.regularization_images = folder / "photos"}); },
              refuses_with("holds the subject's images"));
  const DatasetSettings drawn =
      create_with({.task = TaskKind::full, .class_prompt = " a dog "}).datasets.at(1);
  EXPECT_EQ(drawn.path, folder / "dog/class-pictures");
  EXPECT_EQ(drawn.trigger, "a dog");
  EXPECT_TRUE(drawn.prior);
  EXPECT_EQ(drawn.generate, 16);

  const DatasetSettings given =
      create_with({.folder = folder / "cat", .regularization_images = folder / "reg"}).datasets.at(1);
  EXPECT_EQ(given.path, folder / "reg");
  EXPECT_EQ(given.generate, 0);
}

TEST_F(NewProjects, NeverReplaceAFileEvenOneThatAppearsMeanwhile) {
  engine.during_check = [&] { folder.write("dog/project.toml", "mine"); };
  EXPECT_THAT([&] { create("dog"); }, refuses_with("already exists"));
  EXPECT_EQ(read_file(folder / "dog/project.toml"), "mine");
}

TEST_F(NewProjects, AFailureOrAStopLeavesNothing) {
  std::stop_source source;
  engine.during_check = [&] { source.request_stop(); };
  EXPECT_THROW(create("dog", source.get_token()), Interrupted);
  engine.during_check = [] { throw InputError("no images"); };
  EXPECT_THAT([&] { create("dog"); }, refuses_with("no images"));
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(NewProjects, TheDemoIsCopiedWritableAndOnlyWhereItIsMissing) {
  const fs::path file = copy_demo(folder / "demo");
  const Settings settings = load_project(file).settings;
  EXPECT_FALSE(fs::is_empty(settings.datasets.at(0).path));
  for (const auto& entry : fs::recursive_directory_iterator(folder / "demo")) {
    EXPECT_FALSE(entry.is_symlink());
    EXPECT_NE(entry.status().permissions() & fs::perms::owner_write, fs::perms::none) << entry;
  }

  write_atomically(file, "edited");
  fs::remove_all(settings.datasets.at(0).path);
  EXPECT_EQ(copy_demo(folder / "demo"), file);
  EXPECT_EQ(read_file(file), "edited");
  EXPECT_FALSE(fs::is_empty(settings.datasets.at(0).path));
}

TEST_F(NewProjects, TheDemoSparesOtherProjectsAndFiles) {
  const fs::path other = folder.write("other/project.toml", "mine");
  EXPECT_THAT([&] { copy_demo(folder / "other"); }, refuses_with("another project"));
  EXPECT_THAT([&] { copy_demo(other); }, refuses_with("is a file"));
}

}  // namespace
}  // namespace halftune
