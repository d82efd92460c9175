#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "base/strings.h"
#include "data/file_names.h"
#include "data/images/caption_marks.h"
#include "data/images/dataset.h"

namespace halftune {
namespace {

using Names = std::vector<std::string>;

std::string dimensions(Size size) { return concat(size.width, "x", size.height); }

// "a = b" for each set of images that have one key.
template <typename Key>
Names groups_by(const std::vector<UsableImage>& images, const Key& key_of) {
  std::unordered_map<std::string, std::size_t> numbers;
  std::vector<Names> groups;
  for (const UsableImage& one : images) {
    const std::string key = key_of(one);
    if (key.empty()) continue;
    const auto [entry, is_new] = numbers.try_emplace(key, groups.size());
    if (is_new) groups.emplace_back();
    groups[entry->second].push_back(one.listed->name);
  }
  constexpr std::size_t shown = 3;
  Names described;
  for (const Names& group : groups) {
    if (group.size() > shown) {
      described.push_back(concat(join(std::span(group).first(shown), " = "), " (", group.size(), " in all)"));
    } else if (group.size() > 1) {
      described.push_back(join(group, " = "));
    }
  }
  return described;
}

void warn_about_captions(const fs::path& folder, const std::vector<UsableImage>& images, Names& warnings) {
  std::unordered_set<std::string> captioned_folders;
  for (const UsableImage& one : images) {
    if (!one.listed->written_caption().empty()) captioned_folders.insert(one.listed->folder);
  }
  std::map<fs::path, Names> without_row;
  Names empty;
  Names forgotten;
  for (const UsableImage& one : images) {
    const ListedImage& listed = *one.listed;
    if (!listed.written_caption().empty()) continue;
    if (!listed.table.empty() && listed.table_line == 0) {
      without_row[listed.table].push_back(listed.name);
    } else if (one.image->caption.empty()) {
      empty.push_back(listed.name);
    } else if (listed.folder_caption.empty() ? !captioned_folders.empty()
                                             : captioned_folders.contains(listed.folder)) {
      // A whole dataset or numbered folder without captions is a way to train, not an oversight.
      forgotten.push_back(listed.name);
    }
  }
  for (const auto& [table, names] : without_row) {
    add_grouped_warning(warnings, table, "images have no row, and so no caption", names,
                        "Add a row for each, or write a .txt file beside it.");
  }
  add_grouped_warning(warnings, folder, "images with no caption and no trigger train on an empty prompt",
                      empty, "Set a trigger, or write a .txt file beside each.");
  add_grouped_warning(warnings, folder, "images have no caption, though others do", forgotten,
                      "Write a .txt file beside each.");
  const auto caption_file = [](const UsableImage& one) {
    return one.listed->caption.empty() ? "" : one.listed->caption_file.native();
  };
  add_grouped_warning(warnings, folder, "images of one name share a caption file",
                      groups_by(images, caption_file),
                      "Exclude copies, or name each caption as in \"a.jpg.txt\".");
}

void warn_about_marks(const DatasetRequest& request, const std::vector<UsableImage>& images,
                      Names& warnings) {
  Names untriggered;
  Names idle;
  for (const UsableImage& one : images) {
    const ListedImage& listed = *one.listed;
    const std::string name =
        listed.caption.empty() ? listed.name : name_inside(request.folder, listed.caption_file);
    if (trim(request.trigger).empty() && has_trigger_mark(listed.caption_in_use()))
      untriggered.push_back(name);
    const Names marks = idle_marks(one.image->caption);
    if (!marks.empty()) idle.push_back(concat(first_few(marks), " in ", name));
  }
  add_grouped_warning(warnings, request.folder, "[trigger] and [name] stand for nothing without a trigger",
                      untriggered, "Set dataset.trigger.");
  add_grouped_warning(warnings, request.folder, "marks of other programs train as plain words", idle,
                      "Take them out of the captions.");
}

void warn_about_images(const fs::path& folder, const std::vector<UsableImage>& images, Names& warnings) {
  Names small;
  Names cropped;
  for (const UsableImage& one : images) {
    const DatasetImage& image = *one.image;
    if (is_much_enlarged(image.size, image.bucket)) {
      small.push_back(concat(one.listed->name, " (", dimensions(image.size), ")"));
    }
    if (is_heavily_cropped(image.size, image.bucket)) {
      cropped.push_back(concat(one.listed->name, " (", percent_cut_off(image.size, image.bucket), "%)"));
    }
  }
  add_grouped_warning(
      warnings, folder, "duplicate images are each trained on",
      groups_by(images,
                [](const UsableImage& one) { return one.image->content_hash + one.image->edit.key(); }),
      "Keep one of each, unless they should weigh more.");
  add_grouped_warning(warnings, folder, "images much smaller than their bucket will be blurred by enlarging",
                      small, "Use larger images or a lower resolution.");
  add_grouped_warning(warnings, folder, "the crop cuts off much of some images", cropped,
                      "Crop them yourself, around the subject.");
}

void warn_about_masks(const fs::path& masks, const std::vector<UsableImage>& images, Names& warnings) {
  Names missing;
  Names stretched;
  for (const auto& [listed, image, mask_size] : images) {
    const Size whole = image->edit.cutout.whole;
    if (!image->has_mask()) {
      missing.push_back(listed->name);
    } else if (!image->mask.empty() && !have_same_shape(whole, mask_size)) {
      stretched.push_back(
          concat(listed->name, " (", dimensions(whole), ", mask ", dimensions(mask_size), ")"));
    }
  }
  add_grouped_warning(warnings, masks, "images have no mask here", missing,
                      "Give each a mask of its own path and name, or NAME-masklabel.png.");
  add_grouped_warning(warnings, masks, "masks of another shape than their image are stretched", stretched,
                      "Save each at the size of its upright image.");
}

}  // namespace

std::vector<std::string> dataset_warnings(const DatasetRequest& request,
                                          const std::vector<UsableImage>& images) {
  Names warnings;
  warn_about_captions(request.folder, images, warnings);
  warn_about_marks(request, images, warnings);
  warn_about_images(request.folder, images, warnings);
  const auto has_mask = [](const UsableImage& one) { return !one.image->mask.empty(); };
  if (!request.masks.empty() || std::ranges::any_of(images, has_mask))
    warn_about_masks(request.masks.empty() ? request.folder : request.masks, images, warnings);
  return warnings;
}

}  // namespace halftune
