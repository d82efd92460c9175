#include "project/saved_presets.h"

#include <cstdlib>

#include "families/family.h"
#include "project/duplicate.h"
#include "project/project.h"
#include "project/snapshot.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

class SavedPresets : public testing::Test {
 protected:
  SavedPresets() { ::setenv("XDG_DATA_HOME", folder.path().c_str(), 1); }
  ~SavedPresets() override { ::unsetenv("XDG_DATA_HOME"); }

  Settings read(const std::string& name, const std::string& more) const {
    return load_project(
               folder.write(name + "/project.toml", concat("model.path = '", name, ".safetensors'\n", more)))
        .settings;
  }

  std::vector<std::string> keys_changed_for(const char* family) const {
    const Settings cat =
        read("cat", "train.steps = 9\n[[dataset]]\npath = 'cats'\n[[dataset]]\npath = 'any'\nprior = true");
    std::vector<std::string> keys;
    for (const SettingChange& change :
         compare_settings(cat, with_saved_preset(cat, saved_presets().at(0), &family_named(family))))
      keys.push_back(change.key);
    return keys;
  }

  ScratchFolder folder;
  const Settings dog =
      read("dog",
           "adapter.rank = 8\ntrain = {epochs = 7, resolution = 768, device = 'cpu'}\n"
           "precision.base = 'nf4'\npreview.prompts = ['secret dog']\noutput.name = 'secret'\n"
           "[[dataset]]\npath = 'secret'\ntrigger = 'secret'\nexclude = ['secret.png']\nflip = true");
};

TEST_F(SavedPresets, CarryTheWayToTrainAndNothingOfTheSubjectOrTheMachine) {
  save_preset("mine", dog, Medium::images, &family_named("sdxl"));
  EXPECT_THAT(read_file(preset_file("mine")), testing::Not(testing::ContainsRegex("secret|dog|cpu")));
  EXPECT_THAT(keys_changed_for("sdxl"),
              testing::ElementsAre("dataset.0.flip", "adapter.rank", "train.steps", "train.epochs",
                                   "train.resolution", "precision.base"));
  EXPECT_THAT(keys_changed_for("sd1"),
              testing::ElementsAre("dataset.0.flip", "adapter.rank", "train.steps", "train.epochs"));
  EXPECT_FALSE(saved_presets().at(0).suits(Medium::text, TaskKind::lora));
  EXPECT_FALSE(saved_presets().at(0).suits(Medium::images, TaskKind::full));
}

TEST_F(SavedPresets, ABadNameOrFileIsNamed) {
  for (const char* name : {"", "../up", ".hidden"})
    EXPECT_THAT([&] { save_preset(name, dog, Medium::images, nullptr); }, refuses_with("A preset's name"));
  for (const char* text : {"", "[]", R"({"medium": "sound", "settings": {}})",
                           R"({"medium": "text", "settings": {"adapter.rank": "x"}})"}) {
    write_atomically(preset_file("bad"), text);
    EXPECT_THAT(saved_presets().at(0).problem, testing::StartsWith("The preset bad cannot be read.")) << text;
  }
}

TEST(DuplicateProject, KeepsCommentsAndInputsButNotTheResults) {
  const ScratchFolder folder;
  const fs::path original = folder.write("dog/project.toml",
                                         "# Mine\n[model]\npath = 'm.safetensors'\n[[dataset]]\npath = "
                                         "'photos'\n[adapter]\nrank = 4  # small\n");
  folder.write("dog/output/adapter.safetensors", "");
  const fs::path copy = duplicate_project(original, folder / "far/puppy");
  EXPECT_THAT(read_file(copy),
              testing::AllOf(testing::StartsWith("# Mine\n"), testing::HasSubstr("rank = 4  # small")));
  const Settings settings = load_project(copy).settings;
  EXPECT_EQ(settings.model.path, folder / "dog/m.safetensors");
  EXPECT_EQ(settings.datasets.at(0).path, folder / "dog/photos");
  EXPECT_EQ(settings.output.dir, folder / "far/puppy/output");
  EXPECT_EQ(settings.output.name, "puppy");
  EXPECT_FALSE(fs::exists(settings.output.dir));
  EXPECT_THAT([&] { duplicate_project(copy, folder / "dog"); }, refuses_with("already exists"));
}

}  // namespace
}  // namespace halftune
