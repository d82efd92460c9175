#include "tasks/tensor_cache.h"

#include <gtest/gtest.h>

#include <fstream>

#include "tests/support/test_files.h"

namespace halftune {
namespace {

TEST(TensorCache, ALargeEncoderIsReadAgainOnlyOnceItsFileIsWrittenTo) {
  const ScratchFolder folder;
  const fs::path path = folder / "encoder";
  std::ofstream(path).put('a');
  fs::resize_file(path, std::uintmax_t{1} << 30U);
  const auto remembered = [&] {
    const auto file = std::make_shared<const MappedFile>(path);
    return remembered_fingerprint({{"weight", {"U8", {std::ssize(file->bytes())}, file->bytes(), file}}});
  };
  const std::string first = remembered();
  const auto time = fs::last_write_time(path);
  std::fstream(path).seekp(1'000'000).put('b');
  fs::last_write_time(path, time);
  EXPECT_EQ(remembered(), first);
  fs::last_write_time(path, time + std::chrono::seconds(1));
  EXPECT_NE(remembered(), first);
}

}  // namespace
}  // namespace halftune
