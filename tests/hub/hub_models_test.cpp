#include "hub/hub_models.h"

#include <cstdlib>
#include <string>

#include "base/hub_id.h"
#include "tests/support/test_files.h"

// The cache alone. Downloads are in tests/cli/test_hub.py, which has a server.
namespace halftune {
namespace {

TEST(HubId, IsARepositoryOrAFileOfWeightsInOne) {
  EXPECT_EQ(parse_hub_id("some-org/XL_base-1.0")->repository, "some-org/XL_base-1.0");
  EXPECT_EQ(parse_hub_id("org/name")->file, "");
  EXPECT_EQ(parse_hub_id("org/name/v2/my model.ckpt")->file, "v2/my model.ckpt");
  EXPECT_EQ(parse_hub_id("org/name/model-Q4_K_M.gguf")->file, "model-Q4_K_M.gguf");
  for (const char* path :
       {"", "name", "models/x.safetensors", "models/X.CKPT", "sd/model_index.json", "/org/name", "./org/name",
        "../name", "~/name", "org/name/", "org/name/unet", "my models/sdxl", "org\\name", "a--b/c",
        "org/name/../../x.bin", "org/name//x.bin"}) {
    EXPECT_FALSE(parse_hub_id(path)) << path;
  }
}

class HubCache : public testing::Test {
 protected:
  HubCache() {
    ::setenv("HF_HUB_CACHE", folder.path().c_str(), 1);
    folder.write("models--org--name/refs/main", commit);
  }
  ~HubCache() override { ::setenv("HF_HUB_CACHE", "/dev/null", 1); }

  fs::path put(const std::string& name, const std::string& content = "{}") const {
    return folder.write(fs::path("models--org--name/snapshots") / commit / name, content);
  }

  ScratchFolder folder;
  std::string commit = std::string(40, 'a');
};

TEST_F(HubCache, AFolderCountsOnlyWithEveryFileThatMatters) {
  const ModelSettings model{.path = "org/name"};
  const std::vector<fs::path> files = {
      put("model_index.json", R"({"unet":["a","b"],"scheduler":["a","b"],"vae":[null,null]})"),
      put("scheduler/scheduler_config.json"),
      put("unet/config.json"),
      put("unet/diffusion_pytorch_model.safetensors.index.json",
          R"({"weight_map":{"a":"1.bin","b":"2.bin"}})"),
      put("unet/1.bin"),
      put("unet/2.bin"),
      put("text_encoder/config.json"),
      put("text_encoder/pytorch_model.bin")};
  EXPECT_THAT(pending_downloads(model), testing::IsEmpty());
  EXPECT_EQ(with_local_paths(model).path, files.front().parent_path());
  for (const fs::path& file : files) {
    fs::rename(file, folder / "aside");
    EXPECT_THAT([&] { pending_downloads(model); }, refuses_with("HF_HUB_OFFLINE")) << file;
    EXPECT_THAT([&] { with_local_paths(model); }, refuses_with("org/name: has not been downloaded"));
    fs::rename(folder / "aside", file);
  }
}

TEST_F(HubCache, OnlyIdsAreReplaced) {
  const fs::path vae = put("vae/mse.ckpt");
  const ModelSettings local = with_local_paths({.path = "/models/org/name", .vae = "org/name/vae/mse.ckpt"});
  EXPECT_EQ(local.path, "/models/org/name");
  EXPECT_EQ(local.vae, vae);
}

}  // namespace
}  // namespace halftune
