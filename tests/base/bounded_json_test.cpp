#include "base/bounded_json.h"

#include <string>

#include "tests/support/test_files.h"

namespace halftune {
namespace {

std::string nested_json(std::size_t levels) {
  return R"({"a":)" + std::string(levels - 1, '[') + std::string(levels - 1, ']') + "}";
}

TEST(BoundedJson, RefusesWhatIsPastALimit) {
  const ScratchFolder folder;
  EXPECT_TRUE(read_json(folder.write("config.json", nested_json(deepest_json))).contains("a"));
  EXPECT_THAT([&] { read_json(folder.write("config.json", nested_json(deepest_json + 1))); },
              refuses_with("config.json: is nested too deeply"));
  EXPECT_THAT([&] { parse_bounded_json(nested_json(500'000)); }, refuses_with("nested too deeply"));
  fs::resize_file(folder / "config.json", largest_json_file + 1);
  EXPECT_THAT([&] { read_json(folder / "config.json"); }, refuses_with("the limit is 16.0 MiB"));
}

TEST(BoundedJson, BracketsInTextAreNotNesting) {
  EXPECT_FALSE(nests_too_deeply(R"({"a":"\")" + std::string(100, '[') + R"("})"));
  EXPECT_TRUE(nests_too_deeply(R"({"a\\":)" + std::string(100, '[')));
}

}  // namespace
}  // namespace halftune
