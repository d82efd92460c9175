#include "data/dataset.h"

#include "data/buckets.h"
#include "data/image.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Dataset : public testing::Test {
 protected:
  void add(const fs::path& name, Size size = {64, 64}) const {
    const auto length = static_cast<std::size_t>(size.width * size.height * 3);
    save_png({.size = size, .rgb = std::vector<std::uint8_t>(length, 99)}, folder / name);
  }

  PictureSet scan(const std::string& trigger = "sks", const fs::path& inside = "") const {
    return scan_pictures({folder / inside, trigger, make_buckets(64, 32, 128, 16)});
  }

  PictureSet scan_without(const std::vector<std::string>& excluded) const {
    return scan_pictures({folder.path(), "sks", make_buckets(64, 32, 128, 16), excluded});
  }

  std::string caption_from(std::string_view bytes, const std::string& trigger = "") const {
    add("a.png");
    folder.write("a.txt", bytes);
    return scan(trigger).pictures.at(0).caption;
  }

  ScratchFolder folder;
};

template <typename Field>
std::vector<Field> each(const PictureSet& set, Field Picture::* field) {
  std::vector<Field> fields(set.pictures.size());
  std::ranges::transform(set.pictures, fields.begin(), field);
  return fields;
}

TEST_F(Dataset, FindsPicturesAtAnyDepthInByteOrder) {
  for (const char* name : {"b.png", "a/deep/é.webp", "C.JPG", "a[1].jpeg"}) add(name);
  folder.write("notes.md", "not a picture");
  const PictureSet set = scan();
  EXPECT_THAT(each(set, &Picture::path), ElementsAre(folder / "C.JPG", folder / "a/deep/é.webp",
                                                     folder / "a[1].jpeg", folder / "b.png"));
  EXPECT_EQ(set.pictures[1].folder, "deep");
  EXPECT_THAT(set.warnings, IsEmpty());
}

TEST_F(Dataset, IgnoresHiddenFilesAndMacLitter) {
  for (const char* name : {"a.jpeg", ".b.png", ".thumbnails/c.png", "__MACOSX/d.png"}) add(name);
  folder.write("._a.jpeg", "resource fork");
  folder.write("__MACOSX/._a.jpeg", "resource fork");
  EXPECT_THAT(each(scan(), &Picture::path), ElementsAre(folder / "a.jpeg"));
  EXPECT_THAT(scan().warnings, IsEmpty());
}

TEST_F(Dataset, FollowsLinksButEntersNoFolderTwice) {
  for (const char* name : {"set/real/a.png", "linked/b.png", "neighbour/c.png"}) add(name);
  fs::create_directory_symlink("real", folder / "set/alias");
  fs::create_directory_symlink("../linked", folder / "set/more");
  fs::create_directory_symlink("..", folder / "set/real/loop");
  fs::create_directory_symlink("..", folder / "set/up");
  fs::create_symlink("self", folder / "set/self");
  EXPECT_THAT(each(scan("sks", "set"), &Picture::path),
              ElementsAre(folder / "set/more/b.png", folder / "set/real/a.png"));
}

TEST_F(Dataset, LeavesOutAndNamesWhatItCannotRead) {
  add("good.png");
  const std::string whole = read_file(folder / "good.png");
  folder.write("cut.png", whole.substr(0, whole.size() - 40));
  folder.write("empty.jpg", "");
  fs::create_symlink("absent", folder / "link.png");
  const PictureSet set = scan();
  EXPECT_THAT(each(set, &Picture::path), ElementsAre(folder / "good.png"));
  EXPECT_THAT(set.warnings, ElementsAre(HasSubstr("cut.png"), HasSubstr("empty.jpg"), HasSubstr("link.png")));
}

TEST_F(Dataset, RefusesAFolderThatIsMissingOrHoldsNothingUsable) {
  EXPECT_THAT([&] { scan("sks", "absent"); }, refuses_with("absent: cannot be read as a folder"));
  EXPECT_THAT([&] { scan(); }, refuses_with("holds no usable picture"));
  folder.write("a.jpg", "words");
  EXPECT_THAT([&] { scan(); }, refuses_with("a.jpg: is not a picture"));
  EXPECT_THAT([&] { scan("sks", "a.jpg"); }, refuses_with("a.jpg: cannot be read as a folder"));
}

TEST_F(Dataset, ExcludedPicturesAreNotOpened) {
  for (const char* name : {"a.png", "more/a.png", "more/caf\xE9.png"}) add(name);
  folder.write("broken.jpg", "words");
  const PictureSet set = scan_without({"more/a.png", "broken.jpg", "more/café.png"});
  EXPECT_THAT(each(set, &Picture::path), ElementsAre(folder / "a.png"));
  EXPECT_THAT(set.warnings, IsEmpty());
}

TEST_F(Dataset, WarnsOfExcludedNamesThatMatchNothing) {
  add("a.png");
  EXPECT_THAT(scan_without({"A.png", "gone.png"}).warnings,
              ElementsAre(HasSubstr("not there: A.png, gone.png.")));
}

TEST_F(Dataset, SaysSoWhenEveryPictureIsExcluded) {
  add("2024_holiday/a.png");  // Its folder's name is worth a warning, but is not the cause.
  EXPECT_THAT([&] { scan_without({"2024_holiday/a.png"}); },
              refuses_with("All are left out by dataset.exclude"));
  folder.write("b.jpg", "words");
  EXPECT_THAT([&] { scan_without({"2024_holiday/a.png"}); }, refuses_with("b.jpg: is not a picture"));
}

TEST_F(Dataset, FindsEitherKindOfCaptionFile) {
  for (const char* name : {"a.png", "b.v2.png", "c.PNG", "d.png"}) add(name);
  folder.write("a.txt", "first");
  folder.write("a.caption", "passed over");
  folder.write("b.v2.caption", "second");
  folder.write("c.TXT", "third");
  folder.write("d.txt", " \n");
  EXPECT_THAT(each(scan(), &Picture::caption), ElementsAre("sks, first", "sks, second", "sks, third", "sks"));
}

TEST_F(Dataset, ReadsCaptionsInAnyEncoding) {
  EXPECT_EQ(caption_from("it\x92s"), "it’s");
  EXPECT_EQ(caption_from("\xEF\xBB\xBFit’s\r\n"), "it’s");
  EXPECT_EQ(caption_from(std::string_view("\xFF\xFEi\0t\0\x19\x20s\0", 10)), "it’s");
}

TEST_F(Dataset, KeepsEveryLineOfACaption) {
  EXPECT_EQ(caption_from("A park.\r\n\r\ngrass,\ntrees\n SKS dog\n", "sks dog"),
            "A park. grass, trees, SKS dog");
  EXPECT_EQ(caption_from(std::string(100'000, 'x')).size(), 100'000);
}

TEST_F(Dataset, PutsTheTriggerFirstUnlessItIsThereAsWholeWords) {
  EXPECT_EQ(caption_from("she asks", "sks"), "sks, she asks");
  EXPECT_EQ(caption_from("a photo of Sks.", "sks"), "a photo of Sks.");
  EXPECT_EQ(caption_from("a park", " "), "a park");
}

TEST_F(Dataset, ReadsAKohyaFolderFromItselfOrItsParent) {
  for (const char* name : {"6_sks dog/a.png", "6_sks dog/b.png", "6_sks dog/more/c.png"}) add(name);
  folder.write("6_sks dog/b.txt", "a park");
  for (const char* named : {"", "6_sks dog", "6_sks dog/", "6_sks dog/."}) {
    const PictureSet set = scan("", named);
    EXPECT_THAT(each(set, &Picture::caption), ElementsAre("sks dog", "a park", "sks dog")) << named;
    EXPECT_THAT(each(set, &Picture::repeats), Each(6));
    EXPECT_THAT(each(set, &Picture::folder), Each("6_sks dog"));
  }
}

TEST_F(Dataset, DoesNotTakeADateForRepeats) {
  for (const char* name : {"2024_holiday", "12_05_2024", "0_none", "99999999999999999999_x"}) {
    add(fs::path(name) / "a.png");
  }
  const PictureSet set = scan();
  EXPECT_THAT(each(set, &Picture::repeats), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(each(set, &Picture::caption), Each("sks"));
  EXPECT_THAT(set.warnings, ElementsAre(AllOf(HasSubstr("2024_holiday"), HasSubstr("repeats"))));
}

TEST_F(Dataset, GroupsWarningsAboutCaptionsAndSmallPictures) {
  for (const char* name : {"a.png", "b.png", "c.png"}) add(name, {200, 100});
  add("tiny.png", {20, 20});
  const PictureSet set = scan("");
  EXPECT_EQ(set.pictures[0].size, (Size{200, 100}));
  EXPECT_EQ(set.pictures[0].bucket, (Size{80, 48}));
  EXPECT_THAT(set.warnings, ElementsAre(HasSubstr("empty prompt: a.png, b.png, c.png and 1 more"),
                                        HasSubstr("enlarging: tiny.png (20x20).")));
}

}  // namespace
}  // namespace halftune
