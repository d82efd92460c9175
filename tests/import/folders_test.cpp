#include <string>

#include "tests/import/import_checks.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string subset_in(const std::string& folder, const std::string& lines = "") {
  return concat("[[datasets.subsets]]\nimage_dir = '", folder, "'\n", lines, "\n");
}

std::string nested_subsets(const std::string& top) {
  return "[[datasets]]\n" + subset_in(top, "num_repeats = 10") + subset_in(top + "/close") +
         subset_in(top + "/reg", "is_reg = true");
}

void write_images_in(const ScratchFolder& folder, const std::string& names) {
  for (const std::string& name : split(names, ' ')) folder.write(name + ".png", "");
}

TextList paths_in(const ScratchFolder& folder, const Import& imported) {
  TextList paths;
  for (const DatasetSettings& dataset : imported.settings.datasets) {
    paths.push_back(dataset.path.lexically_relative(folder.path()).string());
  }
  return paths;
}

TEST(Subfolders, AreExcludedFromASubsetAndFromItsEpoch) {
  const ScratchFolder folder;
  write_images_in(folder, "nest/a nest/close/b nest/reg/c nest/old/d");
  folder.write("dataset.toml", nested_subsets("nest"));
  const Import imported =
      import_config({folder.write("a.toml", "dataset_config = 'dataset.toml'\nsave_every_n_epochs = 1")});
  expect_settings(imported,
                  "dataset.0.exclude=[close/b.png, old/d.png, reg/c.png]; dataset.1.exclude=[];"
                  "checkpoint.every=11");
  EXPECT_THAT(imported.warnings, ElementsAre(HasSubstr("dataset.exclude")));
  expect_settings(import_config({folder.write("b.toml", "train_data_dir = 'nest'")}), "dataset.0.exclude=[]");
}

TEST(Subfolders, AreExcludedInTheChosenFolder) {
  const ScratchFolder folder;
  write_images_in(folder, "mine/a mine/close/b mine/reg/c");
  const Import imported =
      import_config({folder.write("a.toml", nested_subsets("/absent/nest")), {}, folder / "mine"});
  EXPECT_THAT(paths_in(folder, imported), ElementsAre("mine", "mine/close", "mine/reg"));
  expect_settings(imported, "dataset.0.exclude=[close/b.png, reg/c.png]");

  const std::string one =
      "[[datasets]]\n" + subset_in("/absent/nest") + subset_in("/absent/nest/reg", "is_reg = true");
  expect_settings(import_config({folder.write("b.toml", one), {}, folder / "mine"}),
                  "dataset.0.exclude=[close/b.png, reg/c.png]; dataset.1.prior=true");
}

TEST(Subfolders, StayWhereTheSubsetHasNothingElseOrAMetadataFile) {
  const ScratchFolder folder;
  write_images_in(folder, "bare/in/a listed/a listed/in/b");
  const Import imported = import_config({folder.write(
      "a.toml", "[[datasets]]\n" + subset_in("bare") + subset_in("listed", "metadata_file = 'a.json'"))});
  expect_settings(imported, "dataset.0.exclude=[]; dataset.1.exclude=[]");
  EXPECT_THAT(imported.warnings, ElementsAre(HasSubstr("only in subfolders")));
}

TEST(Subfolders, OfAFolderThatIsNotFoundGetAWarning) {
  EXPECT_THAT(import_alone(nested_subsets("D:/nest")).warnings,
              ElementsAre(HasSubstr("also trains on D:/nest/close, D:/nest/reg")));
  EXPECT_THAT(import_alone("[[datasets]]\n" + subset_in("a") + subset_in("a/") + subset_in("ab")).warnings,
              ElementsAre());
}

TEST(Subfolders, TrainOnceAfterALoraIsImported) {
  const ScratchFolder folder;
  write_images_in(folder, "far/p/a far/p/beach/b far/2_dog/a far/2_dog/beach/b");
  const auto with = [&](const std::string& folders, const char* data) {
    write_safetensors(folder / "a.safetensors", lora_with("ss_network_dim=2\nss_dataset_dirs=" + folders));
    return import_config({folder / "a.safetensors", {}, folder / data});
  };
  const Import imported =
      with(R"({"beach": {"n_repeats": 1, "img_count": 1}, "p": {"n_repeats": 1, "img_count": 1}})", "far/p");
  EXPECT_THAT(paths_in(folder, imported), ElementsAre("far/p/beach", "far/p"));
  expect_settings(imported, "dataset.0.exclude=[]; dataset.1.exclude=[beach/b.png]");
  expect_settings(with(R"({"2_dog": {"n_repeats": 2, "img_count": 1}})", "far/2_dog"),
                  "dataset.0.exclude=[beach/b.png]");
  expect_settings(with(R"({"2_dog": {"n_repeats": 2, "img_count": 2}})", "far/2_dog"),
                  "dataset.0.exclude=[]");
}

TEST(Subfolders, NeverMakeAProjectTooLargeToOpen) {
  const ScratchFolder folder;
  write_images_in(folder, "nest/a");
  const std::string name(240, 'x');
  for (int number = 0; number < 1500; ++number) {
    folder.write(concat("nest/", name, "/", name, "/", name, number, ".png"), "");
  }
  const Import imported = import_config({folder.write("a.toml", "[[datasets]]\n" + subset_in("nest"))});
  EXPECT_THAT(imported.warnings, ElementsAre(HasSubstr("too many for dataset.exclude")));
  write_imported_project(imported, folder / "new");
  EXPECT_TRUE(load_project(folder / "new").settings.datasets.at(0).exclude.empty());
}

TEST(FolderPlaces, TheLongestTailWinsAndNoFolderServesTwo) {
  const ScratchFolder folder;
  write_images_in(folder, "both/cat/img/a both/dog/img/a both/img/a one/img/a");
  const std::string text = "[[datasets]]\n" + subset_in("/absent/cat/img") + subset_in("/absent/dog/img");
  const fs::path config = folder.write("two.toml", text);
  EXPECT_THAT(paths_in(folder, import_config({config, {}, folder / "both"})),
              ElementsAre("both/cat/img", "both/dog/img"));

  const Import dog = import_config({config, {}, folder / "both/dog"});
  EXPECT_EQ(paths_in(folder, dog).back(), "both/dog/img");
  EXPECT_EQ(dog.missing.back().setting, "dataset.0.path");
  for (const Import& imported :
       {import_config({config, {}, folder / "one"}), import_config({folder.write("one/two.toml", text)})}) {
    EXPECT_EQ(paths_in(folder, imported).front(), "one/img");
    EXPECT_EQ(imported.missing.back().setting, "dataset.1.path");
  }
}

TEST(FolderPlaces, OneFolderMayBeSpelledInSeveralWays) {
  const ScratchFolder folder;
  write_images_in(folder, "img/a");
  const std::string text =
      "[[datasets]]\n" + subset_in("img") + subset_in("./img/") + subset_in((folder / "img").string());
  EXPECT_THAT(paths_in(folder, import_config({folder.write("a.toml", text)})),
              ElementsAre("img", "img", "img"));
}

}  // namespace
}  // namespace halftune
