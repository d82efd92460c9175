#include "device/out_of_memory.h"

#include <c10/util/Exception.h>
#include <gtest/gtest.h>

namespace halftune {
namespace {

TEST(OutOfMemory, OnMigItIsTheAllocatorsAssertionAboutNvml) {
  const auto assertion_in = [](const char* file) {
    return c10::Error(concat("NVML_SUCCESS == r INTERNAL ASSERT FAILED at \"/pytorch/c10/cuda/", file, "\""));
  };
  EXPECT_EQ(shortage_in(assertion_in("CUDACachingAllocator.cpp")), Shortage::device);
  EXPECT_EQ(shortage_in(assertion_in("PeerToPeerAccess.cpp")), std::nullopt);
}

}  // namespace
}  // namespace halftune
