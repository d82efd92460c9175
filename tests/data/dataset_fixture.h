#pragma once

#include <algorithm>

#include "data/images/dataset.h"
#include "data/images/geometry.h"
#include "data/images/image.h"
#include "data/images/image_facts.h"
#include "tests/support/test_files.h"

namespace halftune {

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

}  // namespace halftune
