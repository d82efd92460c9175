#include "formats/gguf.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "tests/support/parser_promises.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

std::string small_gguf() {
  const std::array<float, 16> values = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
  const Bytes bytes = std::as_bytes(std::span(values));
  return gguf_bytes({{"name", "small"}, {"alpha", 0.5F}},
                    {{"a", {"F32", {1, 3}, bytes.first(12)}}, {"b", {"F32", {8, 2}, bytes}}});
}

TEST(Gguf, IsReadAsItWasWritten) {
  const ScratchFolder folder;
  const TensorFile file = read_gguf(folder.write("small.gguf", small_gguf()));
  EXPECT_EQ(file.metadata, (Metadata{{"name", "small"}, {"alpha", "0.5"}}));
  EXPECT_THAT(file.tensors.at("a").values(), testing::ElementsAre(1, 2, 3));
  EXPECT_EQ(file.tensors.at("b").shape, (Shape{8, 2}));
  EXPECT_EQ(file.tensors.at("b").values().back(), 16);
}

TEST(Gguf, IsRefusedWhereverItIsCutShort) {
  const ScratchFolder folder;
  const std::string whole = small_gguf();
  for (std::size_t size = 0; size < whole.size(); size += 7)
    EXPECT_THROW(read_gguf(folder.write("cut.gguf", whole.substr(0, size))), InputError) << size;
}

TEST(Gguf, IsReadSoundlyOrRefusedWhicheverByteIsDamaged) {
  const std::string whole = small_gguf();
  for (std::size_t place = 0; place < whole.size(); ++place) {
    for (const int value : {0, 1, 2, 8, 9, 12, 127, 255}) {
      std::string damaged = whole;
      damaged[place] = static_cast<char>(value);
      EXPECT_TRUE(reads_soundly_or_refuses(parse_gguf, bytes_of(damaged))) << place << ": " << value;
    }
  }
}

}  // namespace
}  // namespace halftune
