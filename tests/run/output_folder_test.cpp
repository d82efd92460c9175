#include "run/output_folder.h"

#include "tests/support/test_files.h"

namespace halftune {
namespace {

TEST(OutputFolder, AnUnusedNamePassesOverResultsOfAnyKindAndTakenNames) {
  const ScratchFolder folder;
  const OutputFolder output{folder.path(), "dog"};
  EXPECT_EQ(output.unused_name(), "dog");
  EXPECT_EQ(output.unused_name({"dog"}), "dog-v2");

  write_atomically(output.final_export(), "");
  write_atomically(OutputFolder{folder.path(), "dog-v2"}.checkpoint(5), "");
  write_atomically(OutputFolder{folder.path(), "dog-v3"}.step_export(5), "");
  EXPECT_EQ(output.unused_name(), "dog-v4");
  EXPECT_EQ(output.unused_name({"dog-v4"}), "dog-v5");
}

TEST(OutputFolder, AVersionedNameCountsOnUpwards) {
  const ScratchFolder folder;
  const auto after = [&](const std::string& name) {
    return OutputFolder{folder.path(), name}.unused_name({name});
  };
  EXPECT_EQ(after("dog-v2"), "dog-v3");
  EXPECT_EQ(after("dog-v9"), "dog-v10");
  EXPECT_EQ(after("dog-v"), "dog-v-v2");
  EXPECT_EQ(after("dog-vest"), "dog-vest-v2");
  EXPECT_EQ(after("dog-v99999999999"), "dog-v99999999999-v2");
}

TEST(OutputFolder, PreviewsAreThoseOfThisRunOrOfAFolderWithCheckpoints) {
  const ScratchFolder folder;
  const fs::path ours = folder.write("output/previews/dog-000000-1.png", "");
  const fs::path earlier = folder.write("old/previews/dog-000000-1.png", "");
  fs::create_directory_symlink("output", folder / "link");
  EXPECT_TRUE(is_preview(ours, folder / "output"));
  EXPECT_TRUE(is_preview(ours, folder / "link"));
  EXPECT_FALSE(is_preview(folder.write("output/a.png", ""), folder / "output"));
  EXPECT_FALSE(is_preview(earlier, folder / "output"));
  fs::create_directory(folder / "old/checkpoints");
  EXPECT_TRUE(is_preview(earlier, folder / "absent"));
}

}  // namespace
}  // namespace halftune
