#include <ATen/ATen.h>

#include "base/host_memory.h"
#include "tests/support/tensors.h"
#include "train/checkpoint.h"
#include "train/inspection.h"

namespace halftune {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

TEST(LargeSets, AnInspectionCopiesOnlyASampleAndStillMeasuresTheUpdate) {
  const at::Tensor weight = at::zeros({8192, 8200}).set_requires_grad(true);
  const Trainables trainables({{"layer.weight", weight}});
  const std::int64_t before = resident_bytes();
  Inspection inspection(trainables);
  inspection.measure_gradients();
  EXPECT_LT(resident_bytes() - before, 32 * mebibyte);
  weight.detach().add_(at::linspace(0, 1, 8200));
  inspection.measure_update();
  EXPECT_NEAR(inspection.finish(1, ProcessGroup::alone()).value().update.at(0) / std::sqrt(8192.0 * 8200 / 3),
              1, 0.02);
}

TEST(LargeSets, ACheckpointIsWrittenAndReadOneTensorAtATime) {
  const ScratchFolder folder;
  NamedTensors tensors;
  for (int index = 0; index < 32; ++index) tensors[concat(index)] = at::zeros({mebibyte});
  TensorStream stream = stream_of(tensors);
  at::Tensor last;
  stream.fetch = [&](const std::string& name) {
    EXPECT_TRUE(!last.defined() || last.storage().use_count() == 1) << "the one before is still held";
    return last = at::full({mebibyte}, std::stoi(name), at::kFloat);
  };
  write_checkpoint(folder.path() / "large", {.trainables = stream});

  const std::int64_t before = resident_bytes();
  const Checkpoint checkpoint = read_checkpoint(folder.path() / "large");
  copy_values(checkpoint.trainables, tensors);
  EXPECT_LT(resident_bytes() - before, 32 * mebibyte);
  for (const auto& [name, tensor] : tensors) EXPECT_TRUE(tensor.eq(std::stoi(name)).all().item<bool>());
}

}  // namespace
}  // namespace halftune
