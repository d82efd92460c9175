#include "data/images/dataset.h"

#include <algorithm>
#include <cmath>

#include "data/images/captions.h"
#include "data/images/geometry.h"
#include "data/images/image.h"
#include "data/images/image_facts.h"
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
    std::vector<std::uint8_t> pixels(static_cast<std::size_t>(size.width * size.height * 3), 99);
    std::ranges::copy(name.native(), pixels.begin());  // No two are duplicates.
    save_png({.size = size, .rgb = pixels}, folder / name);
  }

  ImageSet scan(const std::string& trigger = "sks", const fs::path& inside = "") const {
    return scan_images({folder / inside, trigger, make_buckets(64, 32, 128, 16)});
  }

  ImageSet scan_without(const std::vector<std::string>& excluded) const {
    return scan_images({folder.path(), "sks", make_buckets(64, 32, 128, 16), excluded});
  }

  ImageSet scan_with_masks(const fs::path& inside, const fs::path& masks) const {
    return scan_images({folder / inside, "sks", make_buckets(64, 32, 128, 16), {}, folder / masks});
  }

  ImageSet scan_with_controls(const fs::path& controls) const {
    return scan_images({.folder = folder / "set",
                        .trigger = "sks",
                        .buckets = make_buckets(64, 32, 128, 16),
                        .controls = folder / controls});
  }

  // "image mask", both from the scratch folder.
  std::vector<std::string> pairs(const ImageSet& set) const {
    std::vector<std::string> names;
    for (const DatasetImage& image : set.images) {
      names.push_back(image.path.lexically_relative(folder.path()).string() + " " +
                      image.mask.lexically_relative(folder.path()).string());
      EXPECT_EQ(image.mask_hash, image.mask.empty() ? "" : image_facts(image.mask).content_hash);
    }
    return names;
  }

  std::string caption_from(std::string_view bytes, const std::string& trigger = "") const {
    add("a.png");
    folder.write("a.txt", bytes);
    return scan(trigger).images.at(0).caption;
  }

  ScratchFolder folder;
};

template <typename Field>
std::vector<Field> each(const ImageSet& set, Field DatasetImage::* field) {
  std::vector<Field> fields(set.images.size());
  std::ranges::transform(set.images, fields.begin(), field);
  return fields;
}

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

TEST_F(Dataset, FindsEitherKindOfCaptionFile) {
  for (const char* name : {"a.png", "b.v2.png", "c.PNG", "d.png"}) add(name);
  folder.write("a.txt", "first");
  folder.write("a.caption", "passed over");
  folder.write("b.v2.caption", "second");
  folder.write("c.TXT", "third");
  folder.write("d.txt", " \n");
  EXPECT_THAT(each(scan(), &DatasetImage::caption),
              ElementsAre("sks, first", "sks, second", "sks, third", "sks"));
}

TEST_F(Dataset, ReadsCaptionsWithAByteOrderMark) {
  EXPECT_EQ(caption_from("\xEF\xBB\xBFit’s\r\n"), "it’s");
  EXPECT_EQ(caption_from(std::string_view("\xFF\xFEi\0t\0\x19\x20s\0", 10)), "it’s");
}

TEST_F(Dataset, KeepsEveryLineOfACaption) {
  EXPECT_EQ(caption_from("A park.\r\n\r\ngrass,\ntrees\n SKS dog\n", "sks dog"),
            "A park. grass, trees, SKS dog");
}

TEST_F(Dataset, DropsControlCharactersAndColourCodes) {
  EXPECT_EQ(caption_from("\x1B[1;31ma red\x1B(B\x1B[m\tball\a\x7F\x1A"), "a red ball");
  EXPECT_EQ(caption_from("\x1B]0;title\aone\x1B]8;;link\x1B\\\ftwo\xC2\x85th\u200Bree\uFEFF\xC2\x9F\x1B"),
            "one, two, three");
  EXPECT_EQ(caption_from("```text\na\u00A0ball\n```\n"), "a ball");
  EXPECT_EQ(caption_from("[1] ¡café 👩‍🎨"), "[1] ¡café 👩‍🎨");
}

TEST_F(Dataset, ACaptionOverTheLimitIsRefusedUnread) {
  EXPECT_EQ(caption_from(std::string(most_caption_bytes, 'x')).size(), most_caption_bytes);
  add("b.png");
  for (const std::size_t size : {most_caption_bytes + 1, std::size_t{1} << 40U}) {
    fs::resize_file(folder / "a.txt", size);
    EXPECT_THAT(scan().warnings, ElementsAre(AllOf(HasSubstr(concat("a.txt: holds ", size, " bytes")),
                                                   HasSubstr("64 KiB"), HasSubstr("a.png is left out"))));
  }
}

TEST_F(Dataset, FindsACaptionInAnotherCaseNormalFormOrCodePage) {
  for (const char* name : {"A.JPG", "b.jpg", "cafe\u0301.png", "na\xEFve.png", "ÜBER.png", "犬.png"})
    add(name);
  for (const char* stem : {"a", "b.jpg", "caf\u00E9", "naïve", "über", "犬"})
    folder.write(concat(stem, ".txt"), stem);
  const ImageSet set = scan("");
  EXPECT_THAT(each(set, &DatasetImage::caption),
              ElementsAre("a", "b.jpg", "caf\u00E9", "naïve", "über", "犬"));
  EXPECT_THAT(set.warnings, IsEmpty());
}

TEST_F(Dataset, ImagesOfOneStemShareACaptionUnlessTheyHaveTheirOwn) {
  for (const char* name : {"A.png", "a.jpg", "a.png", "a.webp"}) add(name);
  folder.write("a.txt", "shared");
  folder.write("a.webp.txt", "own");
  const ImageSet set = scan();
  EXPECT_THAT(each(set, &DatasetImage::own_caption), ElementsAre("", "shared", "shared", "own"));
  EXPECT_THAT(set.warnings, ElementsAre(HasSubstr("no caption, though others do: A.png."),
                                        HasSubstr("share a caption file: a.jpg = a.png.")));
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

TEST_F(Dataset, AFolderWithoutAnyCaptionIsNoOversight) {
  for (const char* name : {"1_dog/a.png", "5_sks dog/b.png", "5_sks dog/c.png"}) add(name);
  folder.write("5_sks dog/b.txt", "a park");
  EXPECT_THAT(scan().warnings, ElementsAre(HasSubstr("though others do: 5_sks dog/c.png.")));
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

TEST_F(Dataset, AMaskHasItsImagesPathOrElseItsStem) {
  for (const char* name :
       {"a.jpg", "a.png", "b.jpg", "c.jpg", "x/d.jpg", "x/e.jpg", "x/f.jpg", "y/d.jpg", "y/f.jpg"}) {
    add(fs::path("set") / name);
  }
  for (const char* name : {"a.jpg", "a.png", "B-masklabel.PNG", "c.jpg.png", "x/d.webp", "e.png", "f.png"}) {
    add(fs::path("masks") / name);
  }
  const ImageSet set = scan_with_masks("set", "masks");
  EXPECT_THAT(pairs(set),
              ElementsAre("set/a.jpg masks/a.jpg", "set/a.png masks/a.png", "set/b.jpg masks/B-masklabel.PNG",
                          "set/c.jpg masks/c.jpg.png", "set/x/d.jpg masks/x/d.webp",
                          "set/x/e.jpg masks/e.png", "set/x/f.jpg ", "set/y/d.jpg ", "set/y/f.jpg "));
  EXPECT_THAT(set.warnings, ElementsAre(HasSubstr("no mask here: x/f.jpg, y/d.jpg, y/f.jpg.")));
}

TEST_F(Dataset, MasksAmongTheImagesAreNeverTrainedOn) {
  for (const char* name : {"set/a.png", "set/a-masklabel.png", "set/b.png"}) add(name);
  for (const char* masks : {"set", "set/.", ""}) {
    const ImageSet set = scan_with_masks("set", masks);
    EXPECT_THAT(pairs(set), ElementsAre(testing::EndsWith("/a-masklabel.png"), "set/b.png ")) << masks;
  }
  const ImageSet unmasked = scan("sks", "set");
  EXPECT_THAT(pairs(unmasked), ElementsAre("set/a.png ", "set/b.png "));
  EXPECT_THAT(unmasked.warnings, ElementsAre(HasSubstr("masks are not used: a-masklabel.png.")));

  add("set/masks/b.png");
  fs::create_directory_symlink("set/masks", folder / "link");
  EXPECT_THAT(pairs(scan_with_masks("set", "set/masks")),
              ElementsAre("set/a.png ", "set/b.png set/masks/b.png"));
  EXPECT_THAT(pairs(scan_with_masks("set", "link")), ElementsAre("set/a.png ", "set/b.png link/b.png"));
}

TEST_F(Dataset, NamesMasksThatAreMissingDamagedOrOfAnotherShape) {
  for (const char* name : {"set/a.png", "set/b.png", "set/c.png"}) add(name, {100, 75});
  EXPECT_THAT([&] { scan_with_masks("set", "masks"); },
              refuses_with("masks: is not a folder. Set dataset.masks"));
  add("masks/a.png", {51, 38});
  add("masks/b.png", {75, 100});
  folder.write("masks/c.png", "words");
  const ImageSet set = scan_with_masks("set", "masks");
  EXPECT_EQ(set.images.size(), 2);
  EXPECT_THAT(set.warnings,
              ElementsAre(AllOf(HasSubstr("masks/c.png: is not an image"), HasSubstr("c.png is left out")),
                          HasSubstr("stretched: b.png (100x75, mask 75x100).")));
}

TEST_F(Dataset, AControlHasItsImagesPathAndIsNeverTrainedOn) {
  for (const char* name : {"a.jpg", "x/a.jpg", "edges/a.png", "edges/a-masklabel.png", "edges/x/A.webp"}) {
    add(fs::path("set") / name);
  }
  const ImageSet set = scan_with_controls("set/edges");
  ASSERT_EQ(set.images.size(), 2);
  EXPECT_EQ(set.images[0].control, folder / "set/edges/a.png");
  EXPECT_EQ(set.images[1].control, folder / "set/edges/x/A.webp");
  EXPECT_EQ(set.images[1].control_hash, image_facts(folder / "set/edges/x/A.webp").content_hash);
  EXPECT_THAT([&] { scan_with_controls("edges"); },
              refuses_with("edges: is not a folder. Set dataset.controls"));
  EXPECT_THAT([&] { scan_with_controls("set/."); }, refuses_with("holds the images themselves"));
}

TEST_F(Dataset, AnImageWhoseControlIsMissingDamagedOrOfAnotherShapeIsLeftOut) {
  for (const char* name : {"set/a.png", "set/b.png", "set/c.png", "set/d.png"}) add(name, {100, 75});
  fs::create_directory(folder / "edges");
  EXPECT_THAT([&] { scan_with_controls("edges"); }, refuses_with("edges: holds no control for a.png"));
  add("edges/a.png", {51, 38});
  add("edges/b.png", {75, 100});
  folder.write("edges/c.png", "words");
  const ImageSet set = scan_with_controls("edges");
  EXPECT_EQ(set.images.size(), 1);
  EXPECT_THAT(set.warnings,
              ElementsAre(AllOf(HasSubstr("edges/b.png: is 75x100"), HasSubstr("b.png is left out")),
                          AllOf(HasSubstr("edges/c.png: is not an image"), HasSubstr("c.png is left out")),
                          AllOf(HasSubstr("no control for d.png"), HasSubstr("d.png is left out"))));
}

TEST_F(Dataset, AControlOfAnotherSizeLinesUpWithItsImage) {
  constexpr Size bucket{256, 256};
  const Crop crop{.scaled = central_crop({515, 389}, bucket).scaled, .left = 71};
  // Draws a soft spot at one place of the whole image, and finds its centre in the crop.
  const auto spot_at = [&](Size size) {
    Image image{.size = size};
    for (std::int64_t y = 0; y < size.height; ++y) {
      for (std::int64_t x = 0; x < size.width; ++x) {
        const double distance =
            std::hypot((static_cast<double>(x) + 0.5) / static_cast<double>(size.width) - 0.7,
                       (static_cast<double>(y) + 0.5) / static_cast<double>(size.height) - 0.3);
        image.rgb.insert(image.rgb.end(), 3, static_cast<std::uint8_t>(std::max(0.0, 255 - 2000 * distance)));
      }
    }
    save_png(image, folder / "spot.png");
    const Image cropped = load_image(folder / "spot.png", bucket, crop);
    std::int64_t weight = 0, across = 0, down = 0;
    for (std::int64_t at = 0; at < bucket.width * bucket.height; ++at) {
      const std::int64_t level = cropped.rgb[at * 3];
      weight += level;
      across += level * (at % bucket.width);
      down += level * (at / bucket.width);
    }
    return std::vector{static_cast<double>(across) / static_cast<double>(weight),
                       static_cast<double>(down) / static_cast<double>(weight)};
  };
  const std::vector<double> in_image = spot_at({515, 389});
  for (const Size size : {Size{1030, 778}, Size{339, 256}, Size{129, 97}}) {
    EXPECT_THAT(spot_at(size), testing::Pointwise(testing::DoubleNear(0.5), in_image)) << size.width;
  }
}

TEST_F(Dataset, ACaptionInACodePageIsRefusedUntilTheEncodingIsSet) {
  add("b.png");
  folder.write("b.txt", "żółć");
  EXPECT_THAT([&] { caption_from("a\n\xE1\xE5\xEB\xE0\xFF"); },
              refuses_with("a.txt, line 2: is not text in UTF-8"));
  EXPECT_EQ(scan_without({"a.png"}).images.size(), 1);
  const ImageSet set = scan_images(
      {.folder = folder.path(), .buckets = make_buckets(64, 32, 128, 16), .encoding = "windows-1251"});
  EXPECT_EQ(set.images.at(0).caption, "a, белая");
  EXPECT_EQ(set.images.at(1).caption, "żółć");
}

TEST_F(Dataset, ACaptionInAFoldersNameIsNotGuessedEither) {
  add("2_\xEA\xEE\xF2/a.png");
  EXPECT_THAT([&] { scan(); }, refuses_with("this folder's name is a caption, and is not UTF-8"));
  const ImageSet set = scan_images(
      {.folder = folder.path(), .buckets = make_buckets(64, 32, 128, 16), .encoding = "windows-1251"});
  EXPECT_EQ(set.images.at(0).caption, "кот");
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

TEST_F(Dataset, AMarkDoesItsJobOrIsNamed) {
  EXPECT_EQ(caption_from("a {red|blue} [trigger] ||| outside", "sks ball"), "a red sks ball, outside");
  EXPECT_THAT(scan().warnings, IsEmpty());
  EXPECT_THAT(scan("").warnings, ElementsAre(HasSubstr("for nothing without a trigger: a.txt.")));
  for (const std::string mark : {"(red:1.2)", "<lora:style:0.8>", "__colours__", "BREAK", "[filewords]"}) {
    caption_from("a ball, " + mark);
    EXPECT_THAT(scan().warnings, ElementsAre(HasSubstr("plain words: " + mark + " in a.txt.")));
  }
  caption_from(R"(miku \(vocaloid\), a screen (16:9), >_<, a break)");
  EXPECT_THAT(scan().warnings, IsEmpty());
}

TEST_F(Dataset, CaptionsAreFoundInEachKindOfTable) {
  for (const char* name : {"set/images/a.png", "set/images/b.png"}) add(name);
  using Files = std::vector<std::pair<std::string, std::string>>;
  for (
      const Files& files : std::vector<Files>{
          {{"captions.csv", "id,file_name,text\n1,images/a.png,\"one, red\"\n2,images/b.png,two"}},
          {{"my list.tsv", "image\tprompt\na.png\tone, red\nb.png\ttwo"}},
          {{"data.json",
            R"([{"image": "images/a.png", "caption": "one, red"}, {"image": "images/b.png", "caption": "two"}])"}},
          {{"meta_cap.json", R"({"a": {"caption": "one", "tags": "red"}, "b": {"tags": "two"}})"}},
          {{"meta_lat.json",
            R"({"D:\\x\\a.png": {"caption": "one, red", "train_resolution": [64, 64]}, "/x/b.png": {"caption": "two"}})"}},
          {{"captions.json", R"({"images/a.png": "one, red", "images/b.png": "two"})"}},
          {{"images/a.json", R"({"caption": "one, red", "width": 64})"},
           {"images/b.png.json", R"({"text": "two"})"}},
          {{"captions/a.txt", "one, red"}, {"captions/b.txt", "two"}}}) {
    SCOPED_TRACE(files.front().first);
    for (const auto& [name, text] : files) folder.write("set/" + name, text);
    const ImageSet set = scan("", "set");
    EXPECT_THAT(each(set, &DatasetImage::caption), ElementsAre("one, red", "two"));
    EXPECT_THAT(set.warnings, IsEmpty());
    for (const auto& file : files) fs::remove(folder / "set" / file.first);
  }
}

TEST_F(Dataset, ATableAboveTheFolderIsUsedOrNamed) {
  add("set/images/a.png");
  folder.write("set/captions.csv", "file_name,text\nmore/a.png,another\nimages/a.png,one");
  for (const char* named : {"set/images", "set/images/"}) {
    EXPECT_THAT(each(scan("", named), &DatasetImage::caption), ElementsAre("one"));
    EXPECT_THAT(scan("", named).warnings, IsEmpty());
  }
  folder.write("set/captions.csv", "file_name,text\na.png,one");
  EXPECT_THAT(scan("sks", "set/images").warnings, ElementsAre(HasSubstr("captions.csv: lies outside")));
}

TEST_F(Dataset, EveryFileAndColumnIsUsedHarmlessOrNamed) {
  add("a.png");
  for (const char* name :
       {"a.npz", "Thumbs.db", "LICENSE", "project.toml", "a.png:Zone.Identifier", "output/checkpoints/x",
        "output/export/vocab.json", "a.wd14", "b.CR2", "more.zip"}) {
    folder.write(name, "x");
  }
  folder.write("labels.csv", "file_name,label\na.png,dog");
  folder.write("metadata.csv", "file_name,text,width,style,blank\na.png,a dog,64,ink,");
  EXPECT_THAT(scan().warnings,
              ElementsAre(HasSubstr("metadata.csv: columns are not used: style."),
                          AllOf(HasSubstr("labels.csv"), HasSubstr("no column \"text\"")),
                          HasSubstr("are not read: a.wd14."), HasSubstr("are not used: b.CR2, more.zip.")));
}

TEST_F(Dataset, ATableOrAFolderGivesControlsAndMasks) {
  for (const char* name : {"x/a.png", "x/b.png", "x/c.png", "y/1.png", "y/2.png", "z/1.png"}) add(name);
  const auto for_controlnet = [&] {
    return scan_images(
        {.folder = folder.path(), .trigger = "sks", .buckets = {{64, 64}}, .takes_controls = true});
  };
  folder.write(
      "metadata.csv",
      "file_name,text,conditioning_image,mask\nx/a.png,a,y/2.png,z/1.png\nx/b.png,b,y/1.png,\nx/c.png,c,,");
  const ImageSet set = for_controlnet();
  EXPECT_THAT(each(set, &DatasetImage::control), ElementsAre(folder / "y/2.png", folder / "y/1.png"));
  EXPECT_THAT(pairs(set), ElementsAre("x/a.png z/1.png", "x/b.png "));
  EXPECT_THAT(set.warnings,
              ElementsAre(HasSubstr("c.png: has no control"), HasSubstr("no mask here: x/b.png")));
  EXPECT_THAT(each(scan(), &DatasetImage::control), ElementsAre("", "", ""));
  EXPECT_THAT(scan().warnings.at(0), HasSubstr("control images are not used: y/2.png, y/1.png."));

  for (const char* name : {"metadata.csv", "x", "y", "z"}) fs::remove_all(folder / name);
  for (const char* name : {"images/a.jpg", "conditioning_images/a.png"}) add(name);
  EXPECT_THAT(each(for_controlnet(), &DatasetImage::control),
              ElementsAre(folder / "conditioning_images/a.png"));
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
