#include <string>

#include "project/paths.h"
#include "project/project.h"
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

TEST_F(IdsInProjects, AnAddressOnTheHubBecomesItsId) {
  for (const char* address :
       {"https://huggingface.co/org/name", "huggingface.co/org/name/", " http://www.HuggingFace.co/org/name ",
        "https://hf.co/org/name?library=diffusers#usage", "https://huggingface.co/org/name/tree/main",
        "https://huggingface.co/org/name/blob/main/config.json", "hf.co/org/name/discussions/3"}) {
    EXPECT_EQ(with_model(address).model.path, "org/name") << address;
    EXPECT_EQ(model_argument(address), "org/name") << address;
  }
  for (const char* view : {"blob", "resolve"}) {
    EXPECT_EQ(model_argument(concat("https://hf.co/org/name/", view, "/main/v2/a%20b.ckpt?download=true")),
              "org/name/v2/a b.ckpt");
  }
}

TEST_F(IdsInProjects, AnAddressOfSomethingElseIsRefused) {
  for (const auto& [address, cause] :
       {std::pair{"https://hf.co/org/name/blob/v2/a.ckpt", "the revision v2"},
        {"https://hf.co/datasets/org/name", "not a model's page"},
        {"hf.co/org", "not a model's page"},
        {"https://hf.co/org/name/tree/main/unet", "neither a whole model"},
        {"https://hf.co/org/name/blob/main/onnx/a.onnx", "neither a whole model"},
        {"https://models.invalid/org/name", "not one on Hugging Face"}}) {
    const std::string written = address;
    EXPECT_THAT([&] { with_model(written); }, refuses_with(cause));
  }
}

TEST_F(IdsInProjects, AnIdIsNotWrittenAsALocalPath) {
  folder.write("org/notes.txt", "");
  const std::string text = project_text(with_model("https://hf.co/org/name/blob/main/a.ckpt"), folder.path());
  EXPECT_EQ(read_project(text, file).settings.model.path, "org/name/a.ckpt");
}

}  // namespace
}  // namespace halftune
