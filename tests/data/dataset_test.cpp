#include "tests/data/dataset_fixture.h"

namespace halftune {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST_F(Dataset, FindsImagesAtAnyDepthInByteOrder) {
  for (const char* name : {"b.png", "a/deep/é.webp", "C.JPG", "a[1].jpeg"}) add(name);
  folder.write("notes.md", "not an image");
  const ImageSet set = scan();
  EXPECT_THAT(each(set, &DatasetImage::path), ElementsAre(folder / "C.JPG", folder / "a/deep/é.webp",
                                                          folder / "a[1].jpeg", folder / "b.png"));
  EXPECT_EQ(set.images[1].folder, "deep");
  EXPECT_THAT(set.warnings, IsEmpty());
}

TEST_F(Dataset, IgnoresHiddenFilesAndMacLitter) {
  for (const char* name : {"a.jpeg", ".b.png", ".thumbnails/c.png", "__MACOSX/d.png"}) add(name);
  folder.write("._a.jpeg", "resource fork");
  folder.write("__MACOSX/._a.jpeg", "resource fork");
  EXPECT_THAT(each(scan(), &DatasetImage::path), ElementsAre(folder / "a.jpeg"));
  EXPECT_THAT(scan().warnings, IsEmpty());
}

TEST_F(Dataset, FollowsLinksButEntersNoFolderTwice) {
  for (const char* name : {"set/real/a.png", "linked/b.png", "neighbour/c.png"}) add(name);
  fs::create_directory_symlink("real", folder / "set/alias");
  fs::create_directory_symlink("../linked", folder / "set/more");
  fs::create_directory_symlink("..", folder / "set/real/loop");
  fs::create_directory_symlink("..", folder / "set/up");
  fs::create_symlink("self", folder / "set/self");
  EXPECT_THAT(each(scan("sks", "set"), &DatasetImage::path),
              ElementsAre(folder / "set/more/b.png", folder / "set/real/a.png"));
}

TEST_F(Dataset, LeavesOutAndNamesWhatItCannotRead) {
  add("good.png");
  const std::string whole = read_file(folder / "good.png");
  folder.write("cut.png", whole.substr(0, whole.size() - 40));
  folder.write("empty.jpg", "");
  fs::create_symlink("absent", folder / "link.png");
  const ImageSet set = scan();
  EXPECT_THAT(each(set, &DatasetImage::path), ElementsAre(folder / "good.png"));
  EXPECT_THAT(set.warnings, ElementsAre(HasSubstr("cut.png"), HasSubstr("empty.jpg"), HasSubstr("link.png")));
}

TEST_F(Dataset, RefusesAFolderThatIsMissingOrHoldsNothingUsable) {
  EXPECT_THAT([&] { scan("sks", "absent"); }, refuses_with("absent: cannot be read as a folder"));
  EXPECT_THAT([&] { scan(); }, refuses_with("holds no usable image"));
  folder.write("a.jpg", "words");
  EXPECT_THAT([&] { scan(); }, refuses_with("a.jpg: is not an image"));
  EXPECT_THAT([&] { scan("sks", "a.jpg"); }, refuses_with("a.jpg: cannot be read as a folder"));
}

TEST_F(Dataset, ExcludedImagesAreNotOpened) {
  for (const char* name : {"a.png", "more/a.png", "more/caf\xE9.png"}) add(name);
  folder.write("broken.jpg", "words");
  const ImageSet set = scan_without({"more/a.png", "broken.jpg", "more/café.png"});
  EXPECT_THAT(each(set, &DatasetImage::path), ElementsAre(folder / "a.png"));
  EXPECT_THAT(set.warnings, IsEmpty());
}

TEST_F(Dataset, WarnsOfExcludedNamesThatMatchNothing) {
  add("a.png");
  EXPECT_THAT(scan_without({"A.png", "gone.png"}).warnings,
              ElementsAre(HasSubstr("not there: A.png, gone.png.")));
}

TEST_F(Dataset, SaysSoWhenEveryImageIsExcluded) {
  add("2024_holiday/a.png");  // Its folder's name is worth a warning, but is not the cause.
  EXPECT_THAT([&] { scan_without({"2024_holiday/a.png"}); },
              refuses_with("All are named in dataset.exclude"));
  folder.write("b.jpg", "words");
  EXPECT_THAT([&] { scan_without({"2024_holiday/a.png"}); }, refuses_with("b.jpg: is not an image"));
}

TEST_F(Dataset, ReadsAKohyaFolderFromItselfOrItsParent) {
  for (const char* name : {"6_sks dog/a.png", "6_sks dog/b.png", "6_sks dog/more/c.png"}) add(name);
  folder.write("6_sks dog/b.txt", "a park");
  for (const char* named : {"", "6_sks dog", "6_sks dog/", "6_sks dog/."}) {
    const ImageSet set = scan("", named);
    EXPECT_THAT(each(set, &DatasetImage::caption), ElementsAre("sks dog", "a park", "sks dog")) << named;
    EXPECT_THAT(each(set, &DatasetImage::repeats), Each(6));
    EXPECT_THAT(each(set, &DatasetImage::folder), Each("6_sks dog"));
  }
}

TEST_F(Dataset, DoesNotTakeADateForRepeats) {
  for (const char* name : {"2024_holiday", "12_05_2024", "0_none", "99999999999999999999_x"}) {
    add(fs::path(name) / "a.png");
  }
  const ImageSet set = scan();
  EXPECT_THAT(each(set, &DatasetImage::repeats), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(each(set, &DatasetImage::caption), Each("sks"));
  EXPECT_THAT(set.warnings, ElementsAre(AllOf(HasSubstr("2024_holiday"), HasSubstr("repeats"))));
}

TEST_F(Dataset, GroupsWarningsAboutCaptionsAndSmallImages) {
  for (const char* name : {"a.png", "b.png", "c.png"}) add(name, {200, 100});
  add("tiny.png", {20, 20});
  const ImageSet set = scan("");
  EXPECT_EQ(set.images[0].size, (Size{200, 100}));
  EXPECT_EQ(set.images[0].bucket, (Size{80, 48}));
  EXPECT_THAT(set.warnings, ElementsAre(HasSubstr("empty prompt: a.png, b.png, c.png and 1 more"),
                                        HasSubstr("enlarging: tiny.png (20x20).")));
}

TEST_F(Dataset, WarnsOfDuplicatesHeavyCropsAndStrayCaptions) {
  for (const char* name : {"a.png", "b.png"}) add(name);
  add("wide.png", {640, 64});
  for (const char* copy : {"a2.png", "a3.png", "a4.png"}) fs::copy_file(folder / "a.png", folder / copy);
  fs::copy_file(folder / "b.png", folder / "c.png");
  for (const char* name : {"gone.txt", "README.txt"}) folder.write(name, "words");
  EXPECT_THAT(scan().warnings, ElementsAre(HasSubstr("match no image: gone.txt."),
                                           HasSubstr(": a.png = a2.png = a3.png (4 in all), b.png = c.png."),
                                           HasSubstr("some images: wide.png (60%).")));
  EXPECT_THAT(scan_without({"c.png"}).warnings.at(1), HasSubstr("(4 in all). Keep"));
}

TEST_F(Dataset, ManyBrokenImagesGiveFewWarnings) {
  add("a.png");
  for (int number = 10; number < 40; ++number) folder.write(concat(number, ".jpg"), "");
  const ImageSet set = scan();
  ASSERT_EQ(set.warnings.size(), 21);
  EXPECT_THAT(set.warnings.back(), HasSubstr("30.jpg, 31.jpg, 32.jpg and 7 more"));
}

TEST_F(Dataset, IgnoredImagesAreNotWarnedOf) {
  add("a.png");
  add("preview.png", {8, 8});
  const ImageSet set = scan_images(
      {.folder = folder.path(), .trigger = "sks", .buckets = {{64, 64}}, .ignores = [](const fs::path& path) {
         return path.stem() == "preview";
       }});
  EXPECT_EQ(set.images.size(), 1);
  EXPECT_THAT(set.warnings, IsEmpty());
}

TEST_F(Dataset, GitLfsPointersAreNeitherImagesNorCaptions) {
  const char* pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n";
  EXPECT_THAT([&] { caption_from(pointer); }, refuses_with("a.txt: is a Git LFS pointer"));
  folder.write("a.txt", "");
  folder.write("a.png", pointer);
  EXPECT_THAT([&] { scan(); }, refuses_with("a.png: is a Git LFS pointer"));
}

TEST_F(Dataset, WhatCamerasAndOtherTrainersLeaveIsNotMisread) {
  add("100_FUJI/a.png");
  add("100_FUJI/a-condlabel.png");
  folder.write("100_FUJI/a.txt", "tags");
  folder.write("100_FUJI/a.caption", "a sentence");
  const ImageSet set = scan();
  ASSERT_EQ(set.images.size(), 1);
  EXPECT_EQ(set.images[0].repeats, 1);
  EXPECT_THAT(set.warnings, ElementsAre(HasSubstr("not taken for repeats"), HasSubstr("a.caption")));
}

TEST_F(Dataset, OnlyTheSubjectsFoldersTrain) {
  for (const char* name : {"img/20_sks ball/a.png", "img/20_sks ball/a_mask.png", "reg/1_ball/b.png",
                           "model/sample/c.png", "masks/a.png", "train/d.png", "test/e.png",
                           "img/samples/f.png", "img/test/g.png", "img/masks/venice.png"}) {
    add(name);
  }
  const ImageSet set = scan_without({"reg/1_ball/b.png"});
  EXPECT_THAT(pairs(set), ElementsAre("img/20_sks ball/a.png ", "img/masks/venice.png ", "img/samples/f.png ",
                                      "img/test/g.png ", "train/d.png "));
  EXPECT_THAT(set.warnings,
              ElementsAre(HasSubstr("images are left out: reg."), HasSubstr("left out: model/sample."),
                          HasSubstr("training are left out: test."), HasSubstr("not used: masks."),
                          HasSubstr("another use: img/masks, img/samples, img/test."),
                          HasSubstr("not used: img/20_sks ball/a_mask.png.")));
  EXPECT_THAT(pairs(scan("ball", "reg")), ElementsAre("reg/1_ball/b.png "));
}

}  // namespace
}  // namespace halftune
