#include <cmath>

#include "tests/data/dataset_fixture.h"

namespace halftune {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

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

TEST_F(Dataset, AReferenceMayHaveAnyShapeAndOneThatIsMissingOrInDoubtIsNamed) {
  for (const char* name :
       {"a.png", "b.png", "c.webp", "d.png", "before/c.jpg", "before/c.png", "before/d.png", "before/e.png"})
    add(fs::path("set") / name);
  add("set/before/a.jpg", {48, 96});
  const auto scan_with = [&](const char* references) {
    return scan_images(
        {.folder = folder / "set", .buckets = {{64, 64}}, .controls = {folder / references, true}});
  };
  const ImageSet set = scan_with("set/before");
  ASSERT_EQ(set.images.size(), 2);
  EXPECT_EQ(set.images[0].control, folder / "set/before/a.jpg");
  EXPECT_EQ(set.images[0].reference_size, Size(48, 96));
  EXPECT_THAT(set.warnings,
              Contains(AllOf(HasSubstr("holds no reference for b.png"), HasSubstr("left out"))));
  EXPECT_THAT(set.warnings, Contains(HasSubstr("the reference of c.webp is in doubt: c.jpg, c.png")));
  EXPECT_THAT(set.warnings, Contains(HasSubstr("belong to no image, and are not used: e.png.")));
  EXPECT_THAT([&] { scan_with("none"); }, refuses_with("is not a folder. Set dataset.references"));
}

TEST_F(Dataset, AFramedReferenceComesOutOfItsFrameWhole) {
  for (const Size size : {Size{64, 23}, Size{23, 64}, Size{64, 64}}) {
    add("a.png", size);
    const Image framed = load_framed(folder / "a.png", {64, 64});
    EXPECT_EQ(framed.size, Size(64, 64));
    EXPECT_EQ(without_frame(framed).size, size);
    EXPECT_EQ(without_frame(framed).rgb, load_image(folder / "a.png", size).rgb);
  }
}

TEST(References, FollowATargetOfTheirShapeAndOtherwiseKeepTheirOwnUpToAMegapixel) {
  const ReferenceFit aligned = paired_reference({3000, 2000}, {1500, 1000}, {576, 384}, 16);
  EXPECT_EQ(aligned.size, Size(576, 384));
  EXPECT_FALSE(aligned.crop);
  EXPECT_EQ(paired_reference({2000, 3000}, {1500, 1000}, {576, 384}, 16).size, Size(832, 1248));
  EXPECT_EQ(paired_reference({2048, 2048}, {2048, 2048}, {1536, 1536}, 16).size, Size(1024, 1024));
  EXPECT_EQ(lone_reference({100, 70}, 16).size, Size(96, 64));
  EXPECT_EQ(lone_reference({5, 40}, 16).size, Size(16, 32));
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

}  // namespace
}  // namespace halftune
