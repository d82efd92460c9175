#include <sys/resource.h>

#include <csignal>

#include "base/folder_lock.h"
#include "base/hash.h"
#include "base/seeds.h"
#include "base/sha256.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

TEST(AtomicWrite, AFullDiskLeavesTheEarlierFileWhole) {
  const ScratchFolder folder;
  const fs::path file = folder.write("checkpoint", "earlier");

  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{.rlim_cur = 100, .rlim_max = usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &tight);
  bool refused = false;
  try {
    write_atomically(file, std::string(1000, 'x'));
  } catch (const RunError&) {
    refused = true;
  }
  ::setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_TRUE(refused);
  EXPECT_EQ(read_file(file), "earlier");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(ReplaceFolder, SwapsItWholeOrLeavesItAsItWas) {
  const ScratchFolder folder;
  write_atomically(folder / "model/unet/weights", "earlier");
  const auto fill = [](const fs::path& partial) { write_atomically(partial / "vae/weights", "later"); };
  const auto fail = [&](const fs::path& partial) {
    fill(partial);
    throw RunError("stopped");
  };
  EXPECT_THROW(replace_folder(folder / "model", fail), RunError);
  EXPECT_EQ(read_file(folder / "model/unet/weights"), "earlier");
  EXPECT_FALSE(fs::exists(folder / "model/vae"));

  replace_folder(folder / "model/", fill);
  EXPECT_EQ(read_file(folder / "model/vae/weights"), "later");
  EXPECT_FALSE(fs::exists(folder / "model/unet"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(ReadFile, NamesWhatItCannotRead) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { read_file(folder / "absent.txt"); }, refuses_with("absent.txt"));
  EXPECT_THAT([&] { read_file(folder.path()); }, refuses_with("is not a file"));
  EXPECT_EQ(read_file(folder.write("empty", "")), "");
}

TEST(FolderLock, AdmitsOneHolderAtATime) {
  const ScratchFolder folder;
  {
    const FolderLock first(folder.path());
    EXPECT_THAT([&] { const FolderLock second(folder.path()); }, refuses_with("another run"));
  }
  EXPECT_NO_THROW(FolderLock{folder.path()});
}

TEST(Hashes, PieceBoundariesCountInKeysButNotInSha256) {
  EXPECT_NE(Hasher().add("ab").add("c").hex(), Hasher().add("a").add("bc").hex());
  EXPECT_EQ(sha256({bytes_of("ab"), bytes_of("c")}),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Seeds, FollowSplitMix64AndDifferByEachArgument) {
  EXPECT_EQ(Random(0).next(), 0xe220a8397b1dcdafULL);
  const auto seed = derive_seed(1, Purpose::noise, 2);
  EXPECT_NE(seed, derive_seed(2, Purpose::noise, 1));
  EXPECT_NE(seed, derive_seed(1, Purpose::latent, 2));
  EXPECT_NE(seed, derive_seed(1, Purpose::noise, 3));
}

}  // namespace
}  // namespace halftune
