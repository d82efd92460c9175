#include "nn/weights.h"

#include "device/device.h"
#include "nn/noise.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

TEST(Weights, AreUsedInPlaceUnlessThePlanConvertsThem) {
  const ScratchFolder folder;
  const at::Tensor values = normal_noise({64, 64}, 1).to(at::kHalf);
  write_safetensors(folder / "model", {stored_view_of({{"up.weight", values}, {"upper.weight", values}})});
  auto plan = PrecisionPlan::uniform({"unet"}, Precision::fp16, "");
  plan.rules["unet.up"] = {Precision::fp32};
  const Weights weights("unet", fetch_stored("model", read_safetensors(folder / "model").tensors), plan,
                        at::kCPU);

  const std::int64_t before = live_host_tensor_bytes();
  EXPECT_TRUE((weights / "upper").get("weight", {64, 64}).equal(values));
  EXPECT_EQ(live_host_tensor_bytes(), before);
  EXPECT_EQ((weights / "up").get("weight", {64, 64}).scalar_type(), at::kFloat);

  EXPECT_THAT([&] { (weights / "up").get("bias", {64}); }, refuses_with("up.bias is missing"));
  EXPECT_THAT([&] { (weights / "up").get("weight", {64, 32}); }, refuses_with("instead of [64, 32]"));
}

TEST(Weights, OfAFusedTensorAreUsedInPlace) {
  const NamedTensors fused = {{"qkv.weight", normal_noise({96, 64}, 1)}};
  TensorTable table = stored_view_of(fused);
  const std::vector<RowSlice> slices = {{"q", 64}, {"k", 16}, {"v", 16}};
  split_rows(table, "qkv.weight", "block.", slices, ".weight");
  const Weights weights("net", fetch_stored("file", table),
                        PrecisionPlan::uniform({"net"}, Precision::fp32, ""), at::kCPU);
  weights.block("block").weights.get_joined(slices, 64);
  EXPECT_EQ(weights.given().at("net.block.v.weight").data_ptr(), fused.at("qkv.weight")[80].data_ptr());

  table = stored_view_of(fused);
  EXPECT_THAT([&] { split_rows(table, "qkv.weight", "", {{"q", 64}, {"k", 64}}, ".weight"); },
              refuses_with("qkv.weight has the unexpected shape [96, 64]"));
}

TEST(Weights, OfARescuedBlockStayInFp16IfTheyFitIt) {
  const at::Tensor small = normal_noise({64, 64}, 1);
  const NamedTensors file = {{"block.small", small}, {"block.large", small * 1e5}};
  auto plan = PrecisionPlan::uniform({"net"}, Precision::fp32, "");
  plan.rules["net"].rescued = true;
  const Weights block =
      Weights("net", fetch_stored("file", stored_view_of(file)), plan, at::kCPU).block("block").weights;
  const Store narrow = block.get_weight("small", {64, 64});
  EXPECT_EQ(narrow->stored_bytes(), small.nbytes() / 2);
  EXPECT_TRUE(narrow->values().equal(small.to(at::kHalf).to(at::kFloat)));
  EXPECT_TRUE(block.get_weight("large", {64, 64})->values().equal(small * 1e5));
}

TEST(Weights, MisalignedBytesAreCopied) {
  const std::array<float, 2> values = {1.5, -2};
  alignas(float) std::array<std::byte, 1 + sizeof values> bytes{};
  std::memcpy(&bytes[1], values.data(), sizeof values);
  const at::Tensor tensor = view_of({"F32", {2}, Bytes(bytes).subspan(1)});
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.data_ptr()) % alignof(float), 0);
  EXPECT_TRUE(tensor.equal(at::tensor({1.5F, -2.0F})));
}

}  // namespace
}  // namespace halftune
