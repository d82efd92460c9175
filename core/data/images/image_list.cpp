#include "data/images/image_list.h"

#include <optional>
#include <set>

#include "base/error.h"
#include "base/text_encoding.h"
#include "data/file_names.h"
#include "data/images/caption_marks.h"
#include "data/images/captions.h"
#include "data/images/listing_steps.h"

namespace halftune {
namespace {

constexpr std::int64_t most_repeats = 1000;

// What a folder's name, such as kohya's "10_sks dog", says about the images under it.
struct FolderRule {
  std::string name;
  std::int64_t repeats = 1;
  std::string caption;
};

std::string caption_in_name(const std::string& name, std::size_t start, const std::string& encoding) try {
  return tidy_caption(decode_dataset_text(name.substr(start), "", encoding));
} catch (const EncodingError&) {
  throw EncodingError(printable_text(name),
                      ": this folder's name is a caption, and is not UTF-8. Rename it, or set "
                      "dataset.encoding to the encoding of its name.");
}

std::optional<FolderRule> parse_folder_name(const std::string& name, const std::string& encoding,
                                            std::set<std::string>& doubtful_names) {
  const std::size_t digits = name.find_first_not_of("0123456789");
  if (digits == 0 || digits == std::string::npos || name[digits] != '_') return std::nullopt;
  FolderRule rule{
      .name = name, .repeats = leading_number(name), .caption = caption_in_name(name, digits + 1, encoding)};
  const bool is_date =
      !rule.caption.empty() && rule.caption.find_first_not_of("0123456789_-. ") == std::string::npos;
  const bool is_from_a_camera = digits == 3 && (rule.caption == "FUJI" || rule.caption == "PANA");
  if (rule.repeats >= 1 && rule.repeats <= most_repeats && !is_date && !is_from_a_camera) return rule;
  doubtful_names.insert(name);
  return std::nullopt;
}

// The innermost numbered folder decides, from the dataset's own folder down.
FolderRule folder_rule(const fs::path& folder, const fs::path& image, const std::string& encoding,
                       std::set<std::string>& doubtful_names) {
  std::vector<std::string> names = {own_name(folder)};
  for (const fs::path& name : image.lexically_relative(folder).parent_path()) {
    names.push_back(name.string());
  }
  FolderRule rule{.name = names.back()};
  for (const std::string& name : names)
    rule = parse_folder_name(name, encoding, doubtful_names).value_or(rule);
  return rule;
}

}  // namespace

std::string ListedImage::training_caption(std::string_view trigger) const {
  return with_trigger(without_separators(filled_caption(caption_in_use(), trigger)), trigger);
}

std::vector<ListedImage> list_images(const fs::path& folder, std::vector<std::string>& warnings,
                                     const fs::path& masks, const ControlFolder& controls,
                                     const std::string& encoding,
                                     const std::function<bool(const fs::path&)>& ignores) {
  std::vector<fs::path> files = visible_files(folder, warnings);
  const std::vector<fs::path> mask_files = set_masks_apart(folder, masks, files, warnings);
  const std::vector<fs::path> control_files = set_controls_apart(folder, controls, files, warnings);

  std::vector<ListedImage> images;
  std::set<std::string> doubtful_names;
  for (const fs::path& path : files) {
    if (!looks_like_image(path)) continue;
    const FolderRule rule = folder_rule(folder, path, encoding, doubtful_names);
    images.push_back({.path = path,
                      .name = name_inside(folder, path),
                      .folder = printable_text(rule.name),
                      .folder_caption = rule.caption,
                      .repeats = rule.repeats});
  }
  add_grouped_warning(warnings, folder, "a number in a folder's name is not taken for repeats",
                      {doubtful_names.begin(), doubtful_names.end()},
                      concat("Repeats are written as in \"10_name\", from 1 to ", most_repeats, "."));
  if (images.empty()) return images;
  read_caption_files(folder, files, encoding, images, warnings);
  std::vector<fs::path> others = unexplained_files(folder, files);
  read_caption_tables(folder, others, encoding, images, warnings);
  read_captions_beside(folder, encoding, images, warnings);
  if (ignores) std::erase_if(images, [&](const ListedImage& image) { return ignores(image.path); });
  set_side_images_apart(folder, files, images, warnings);
  if (!controls.path.empty()) {
    // The setting overrides whatever a table or a folder's name says.
    for (ListedImage& image : images) image.control.clear();
  }
  assign_companions(controls.path, control_files, &ListedImage::control, images);
  warn_of_unused_files(folder, others, images, warnings);
  assign_companions(masks, mask_files, &ListedImage::mask, images);
  return images;
}

std::vector<fs::path> image_files(const fs::path& folder, const fs::path& masks, const fs::path& controls) {
  std::vector<std::string> unheard;
  std::vector<fs::path> files = visible_files(folder, unheard);
  set_masks_apart(folder, masks, files, unheard);
  set_controls_apart(folder, controls, files, unheard);
  std::erase_if(files, [](const fs::path& file) { return !looks_like_image(file); });
  return files;
}

void add_grouped_warning(std::vector<std::string>& warnings, const fs::path& place,
                         const std::string& finding, const std::vector<std::string>& names,
                         const std::string& remedy) {
  if (!names.empty())
    warnings.push_back(concat(place.string(), ": ", finding, ": ", first_few(names), ". ", remedy));
}

}  // namespace halftune
