#include <string>

#include "project/project_reader.h"
#include "project/project_template.h"
#include "project/snapshot.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

class IdsInProjects : public testing::Test {
 protected:
  Settings with_model(const std::string& model) const {
    return read_project(concat("[model]\npath = '", model, "'\n[[dataset]]\npath = 'my/photos'\n"), file)
        .settings;
  }

  ScratchFolder folder;
  fs::path file = folder / "project.toml";
};

TEST_F(IdsInProjects, AnIdStaysAnId) {
  const Settings settings =
      read_project(project_text(with_model("org/name"), folder.path()), file, {"model.vae=org/vae/a.ckpt"})
          .settings;
  EXPECT_EQ(settings.model.path, "org/name");
  EXPECT_EQ(from_snapshot(to_snapshot(settings)).model.vae, "org/vae/a.ckpt");
  EXPECT_EQ(settings.datasets.at(0).path, folder / "my/photos");
}

TEST_F(IdsInProjects, WhateverIsLocalWins) {
  folder.write("org/name/model_index.json", "{}");
  EXPECT_EQ(with_model("org/name").model.path, folder / "org/name");
  EXPECT_EQ(with_model("org/mistyped").model.path, folder / "org/mistyped");
  EXPECT_EQ(with_model("models/x.safetensors").model.path, folder / "models/x.safetensors");
}

TEST_F(IdsInProjects, AMissingLocalPathIsNotWrittenAsAnId) {
  const std::string text = project_text(with_model("./org/name"), folder.path());
  EXPECT_EQ(read_project(text, file).settings.model.path, folder / "org/name");
}

}  // namespace
}  // namespace halftune
