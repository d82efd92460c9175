#include "device/cuda_facts.h"

#include <gmock/gmock.h>

namespace halftune {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TorchBuild for_cuda_13() {
  return {13000,
          "-gencode;arch=compute_75,code=sm_75;-gencode;arch=compute_80,code=sm_80;"
          "-gencode;arch=compute_90a,code=sm_90a;-gencode;arch=compute_120,code=sm_120"};
}

DriverFacts driver_with(int cuda_version, int capability) {
  return {.release = "550.54", .cuda_version = cuda_version, .gpus = {{"GPU", capability, true}}};
}

TEST(CudaFacts, AGpuRunsTheKernelsOfItsMajorVersion) {
  for (const int capability : {75, 80, 86, 89, 90, 120, 121}) {
    EXPECT_EQ(kernel_obstacle({"GPU", capability}, for_cuda_13()), "") << capability;
  }
  for (const int capability : {52, 61, 70}) {
    EXPECT_THAT(kernel_obstacle({"GPU", capability}, for_cuda_13()),
                AllOf(HasSubstr("older than Turing (7.5)"), HasSubstr("Fetch the LibTorch for CUDA 12.6")));
  }
  EXPECT_THAT(kernel_obstacle({"GPU", 130}, for_cuda_13()),
              AllOf(HasSubstr("no kernels for the GPU (compute capability 13.0)"), Not(HasSubstr("older"))));
  EXPECT_THAT(kernel_obstacle({"GPU", 37}, for_cuda_13()),
              AllOf(HasSubstr("older than any"), Not(HasSubstr("HALFTUNE_TORCH"))));
}

TEST(CudaFacts, AnotherLibTorchServesOtherGpus) {
  const TorchBuild older{12060, "arch=compute_60,code=sm_60;arch=compute_90,code=compute_90"};
  EXPECT_EQ(kernel_obstacle({"GPU", 61}, older), "");
  EXPECT_EQ(kernel_obstacle({"GPU", 120}, older), "");
  EXPECT_EQ(driver_obstacle(driver_with(12020, 61), older), "");
  EXPECT_EQ(kernel_obstacle({"GPU", 61}, {12060, ""}), "");
}

TEST(CudaFacts, AnOldDriverGetsOnlyRemediesThatWork) {
  EXPECT_EQ(driver_obstacle(driver_with(13000, 86), for_cuda_13()), "");
  DriverFacts driver = driver_with(12040, 86);
  EXPECT_THAT(driver_obstacle(driver, for_cuda_13()),
              AllOf(HasSubstr("driver 550.54 is too old: it offers CUDA 12.4"),
                    HasSubstr("run halftune-fetch-libtorch")));
  driver.cuda_version = 11040;
  EXPECT_THAT(driver_obstacle(driver, for_cuda_13()),
              AllOf(HasSubstr("sudo apt install nvidia-driver"), Not(HasSubstr("Fetch"))));
  driver.under_wsl = true;
  EXPECT_THAT(driver_obstacle(driver, for_cuda_13()), HasSubstr("Update the Windows driver"));
  EXPECT_THAT(driver_obstacle(driver_with(12040, 61), for_cuda_13()),
              AllOf(HasSubstr("older than Turing"), Not(HasSubstr("driver"))));
}

TEST(CudaFacts, Bf16NeedsAmpere) {
  EXPECT_EQ(bf16_obstacle({"GPU", 80}, "precision.base"), "");
  EXPECT_THAT(bf16_obstacle({"GPU", 75}, "precision.base"),
              AllOf(HasSubstr("precision.base is bf16"), HasSubstr("Ampere"), HasSubstr("\"fp16\"")));
}

TEST(CudaFacts, TuringWithoutTensorCoresGetsNoFp16Convolutions) {
  for (const char* name : {"NVIDIA GeForce GTX 1660 SUPER", "NVIDIA T400 4GB", "NVIDIA GeForce MX550"})
    EXPECT_TRUE(has_broken_fp16_convolutions({name, 75})) << name;
  for (const char* name : {"NVIDIA GeForce RTX 2060", "Tesla T4"})
    EXPECT_FALSE(has_broken_fp16_convolutions({name, 75})) << name;
  EXPECT_FALSE(has_broken_fp16_convolutions({"NVIDIA A100-SXM4-40GB", 80}));
}

TEST(CudaFacts, LittleIsPinnedUnderWsl) {
  constexpr int most_components = 3;
  EXPECT_LT(most_components * pinning_budget({.under_wsl = true}), 500'000'000);
  EXPECT_EQ(pinning_budget({}), INT64_MAX);
}

TEST(CudaFacts, SegmentsExpandOnlyWhereMemoryCanBeMapped) {
  DriverFacts driver = driver_with(13000, 86);
  EXPECT_TRUE(allows_expandable_segments(driver));
  driver.under_wsl = true;
  EXPECT_FALSE(allows_expandable_segments(driver));
  driver.under_wsl = false;
  driver.gpus.push_back({"Virtual", 86, false});
  EXPECT_FALSE(allows_expandable_segments(driver));
}

}  // namespace
}  // namespace halftune
