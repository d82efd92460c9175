#include <ATen/ATen.h>

#include "export/export_recipe.h"
#include "export/writing.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

class Export : public testing::Test {
 protected:
  void write(double value) const {
    const NamedTensors tensors = {{"down", at::ones({2, 3})}, {"up", at::full({3, 2}, value)}};
    const AdapterModules modules = {{"unet.layer", AdapterModule(tensors, 2)}};
    export_lora(modules, {.kohya_names = {{"unet.layer", "lora_unet_layer"}}}, {}, 1, path);
  }

  ScratchFolder folder;
  fs::path path = folder / "adapter.safetensors";
};

TEST_F(Export, ThatDoesNotReadBackIsAFailureAndIsRemoved) {
  write(1);
  const TensorFile written = read_safetensors(path);
  EXPECT_NO_THROW(verify_written(path, written.tensors));
  std::string bytes = read_file(path);
  bytes.back() ^= 1;
  write_atomically(path, bytes);
  EXPECT_THROW(verify_written(path, written.tensors), RunError);
  EXPECT_FALSE(fs::exists(path));
}

TEST_F(Export, ThatOverflowsItsDtypeIsNeverWritten) {
  EXPECT_THROW(write(1e6), RunError);
  EXPECT_FALSE(fs::exists(path));
}

}  // namespace
}  // namespace halftune
