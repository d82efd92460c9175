#include "base/text_encoding.h"
#include "data/images/edits_file.h"
#include "tests/data/dataset_fixture.h"

namespace halftune {
namespace {

class EditedDataset : public Dataset {
 protected:
  ImageSet scan_edited(const ImageEdits& edits) const {
    update_edits(file, edits);
    return scan_images(
        {.folder = folder.path(), .trigger = "sks", .buckets = make_buckets(64, 32, 128, 16), .edits = file});
  }

  // Red says how far right a pixel is, and green how far down, from 0 to 255.
  fs::path save_ramps(const fs::path& name, Size size) const {
    Image image{size};
    for (std::int64_t y = 0; y < size.height; ++y) {
      for (std::int64_t x = 0; x < size.width; ++x) {
        image.rgb.insert(image.rgb.end(), {static_cast<std::uint8_t>(256 * x / size.width),
                                           static_cast<std::uint8_t>(256 * y / size.height), 0});
      }
    }
    save_png(image, folder / name);
    return folder / name;
  }

  fs::path file = folder / "set.edits.json";
  ImageEdit edit{{{200, 100}, Area{100, 25, 80, 50}, 1}, {{MaskAction::ignore, 10, {{100, 25}, {180, 25}}}}};
};

TEST_F(EditedDataset, ACutoutShowsTheSamePartAtAnySizeOfFileAndBucket) {
  for (const Size size : {Size{200, 100}, Size{1000, 500}, Size{3000, 1500}}) {
    const fs::path path = save_ramps("a.png", size);
    EXPECT_EQ(image_size(path, edit.cutout), (Size{size.height / 2, size.width * 2 / 5}));
    for (const Size bucket : {Size{100, 160}, Size{800, 1280}}) {
      const Image image = load_image(path, bucket, {.scaled = bucket}, edit.cutout);
      // Turned clockwise, it begins with its bottom left corner and ends with its top right.
      EXPECT_NEAR(image.rgb[0], 128, 2);
      EXPECT_NEAR(image.rgb[1], 191, 2);
      EXPECT_NEAR(image.rgb.end()[-3], 230, 2);
      EXPECT_NEAR(image.rgb.end()[-2], 64, 2);
    }
  }
}

TEST_F(EditedDataset, StrokesGoOverTheMaskFileAndTurnWithTheImage) {
  const Size bucket{100, 160};
  const auto row_of = [&](const fs::path& mask, const ImageEdit& edited) {
    const Image image = load_edited_mask(mask, MaskChannel::brightness, bucket, {.scaled = bucket}, edited);
    const auto at = [&](std::int64_t x) { return image.rgb.at(3 * (80 * bucket.width + x)); };
    return std::vector<int>{at(0), at(76), at(81), at(99)};
  };
  EXPECT_THAT(row_of({}, edit), testing::ElementsAre(255, 255, 0, 0));
  EXPECT_THAT(row_of({}, edit.fitted_to({2000, 1000})), testing::ElementsAre(255, 255, 0, 0));
  add("mask.png", {20, 10});
  EXPECT_THAT(row_of(folder / "mask.png", edit), testing::ElementsAre(99, 99, 0, 0));
}

TEST_F(EditedDataset, AnEditOutlivesUpscalingButNotAnotherShape) {
  add("larger.png", {400, 200});
  add("square.png", {200, 200});
  const ImageSet set = scan_edited({{"larger.png", edit}, {"square.png", edit}, {"gone.png", edit}});
  EXPECT_THAT(each(set, &DatasetImage::size), testing::ElementsAre(Size{100, 160}, Size{200, 200}));
  EXPECT_EQ(set.images[0].bucket, (Size{48, 80}));
  EXPECT_FALSE(set.images[1].has_mask());
  EXPECT_THAT(set.warnings, testing::ElementsAre(testing::HasSubstr("train unedited: square.png"),
                                                 testing::HasSubstr("not there: gone.png")));
}

TEST_F(EditedDataset, TwoCropsOfOnePhotoAreNoDuplicates) {
  add("a.png", {200, 100});
  fs::copy_file(folder / "a.png", folder / "b.png");
  EXPECT_THAT(scan_edited({{"a.png", edit}}).warnings, testing::IsEmpty());
  EXPECT_THAT(scan_edited({{"b.png", edit}}).warnings,
              testing::ElementsAre(testing::HasSubstr("a.png = b.png")));
}

TEST_F(EditedDataset, AnUpdateKeepsTheOtherEntriesHoweverTheFileWasSaved) {
  const ImageEdits first{{"é/\"a\".png", edit}};
  update_edits(file, first);
  write_atomically(file,
                   recode_text("\uFEFF" + replace_all(read_file(file), "\n", "\r\n"), "UTF-8", "UTF-16LE"));
  update_edits(file, {{"b.png", edit}});
  EXPECT_EQ(read_edits(file).size(), 2);
  update_edits(file, {{"b.png", {}}});
  EXPECT_EQ(read_edits(file), first);
}

TEST_F(EditedDataset, AWrongFileIsNamedAndLeftAsItIs) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "is damaged"},
           {"[]", "does not hold an object"},
           {"{\n\"a.png\": {\"size\": [9, 9]", "line 2"},
           {R"({"a.png": 90})", "a.png is wrong"},
           {R"({"a.png": {"rotation": 90}})", "\"size\" takes a list of 2"},
           {R"({"a.png": {"size": [0, 9]}})", "not that of an image"},
           {R"({"a.png": {"size": [9, 1e30]}})", "whole numbers"},
           {R"({"a.png": {"size": [9, 9], "rotate": 90}})", "\"rotate\" is not a key"},
           {R"({"a.png": {"size": [9, 9], "rotation": 45}})", "0, 90, 180 or 270"},
           {R"({"a.png": {"size": [9, 9], "crop": [5, 0, 5, 9]}})", "inside the image"},
           {R"({"a.png": {"size": [9, 9], "mask": [{"action": "blur"}]}})", "train, ignore or invert"},
           {R"({"a.png": {"size": [9, 9], "mask": [{"action": "train", "radius": 1, "points": [1]}]}})",
            "pairs"}}) {
    write_atomically(file, text);
    EXPECT_THAT([&] { update_edits(file, {{"b.png", edit}}); }, refuses_with(cause));
    EXPECT_EQ(read_file(file), text);
  }
}

}  // namespace
}  // namespace halftune
