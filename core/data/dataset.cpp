#include "data/dataset.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/text_encoding.h"
#include "data/buckets.h"
#include "data/captions.h"
#include "data/folder_walk.h"
#include "data/image.h"

namespace halftune {
namespace {

constexpr std::int64_t most_repeats = 1000;
constexpr double most_enlargement = 1.5;

// What a folder's name, such as kohya's "10_sks dog", says about the pictures under it.
struct FolderRule {
  std::string name;
  std::int64_t repeats = 1;
  std::string caption;
};

// By the path without its extension and the extension in lower case.
using FileIndex = std::map<std::pair<fs::path, std::string>, fs::path>;

std::string extension_of(const fs::path& path) { return ascii_lower(path.extension().string()); }
fs::path without_extension(fs::path path) { return path.replace_extension(); }

bool looks_like_picture(const fs::path& path) {
  // BMP cannot be read. It is listed so that it gets a warning.
  constexpr std::array extensions = {".jpg",  ".jpeg", ".jpe", ".jfif", ".png",  ".webp", ".heic",
                                     ".heif", ".avif", ".jxl", ".tif",  ".tiff", ".gif",  ".bmp"};
  return std::ranges::find(extensions, extension_of(path)) != extensions.end();
}

// Also for "." and "photos/".
std::string own_name(const fs::path& folder) {
  return (fs::absolute(folder) / "").lexically_normal().parent_path().filename().string();
}

std::optional<FolderRule> parse_folder_name(const std::string& name, std::set<std::string>& doubtful_names) {
  const std::size_t digits = name.find_first_not_of("0123456789");
  if (digits == 0 || digits == std::string::npos || name[digits] != '_') return std::nullopt;
  FolderRule rule{.name = name, .repeats = 0, .caption = decode_text(trim(name.substr(digits + 1)))};
  std::from_chars(name.data(), name.data() + digits, rule.repeats);
  const bool is_date =
      !rule.caption.empty() && rule.caption.find_first_not_of("0123456789_-. ") == std::string::npos;
  if (rule.repeats >= 1 && rule.repeats <= most_repeats && !is_date) return rule;
  doubtful_names.insert(name);
  return std::nullopt;
}

// The innermost numbered folder decides, from the dataset's own folder down.
FolderRule folder_rule(const fs::path& folder, const fs::path& picture,
                       std::set<std::string>& doubtful_names) {
  std::vector<std::string> names = {own_name(folder)};
  for (const fs::path& name : picture.lexically_relative(folder).parent_path()) {
    names.push_back(name.string());
  }
  FolderRule rule{.name = names.back()};
  for (const std::string& name : names) rule = parse_folder_name(name, doubtful_names).value_or(rule);
  return rule;
}

std::optional<std::string> caption_beside(const fs::path& picture, const FileIndex& files) {
  for (const char* extension : {".txt", ".caption"}) {
    const auto file = files.find({without_extension(picture), extension});
    if (file == files.end()) continue;
    std::string caption = read_caption(file->second);
    if (!caption.empty()) return caption;
  }
  return std::nullopt;
}

bool is_much_enlarged(const Picture& picture) {
  const Size scaled = central_crop(picture.size, picture.bucket).scaled;
  return static_cast<double>(scaled.width) > most_enlargement * static_cast<double>(picture.size.width);
}

void add_grouped_warnings(const fs::path& folder, const std::set<std::string>& doubtful_names,
                          PictureSet& set) {
  std::vector<std::string> uncaptioned;
  std::vector<std::string> small;
  for (const Picture& picture : set.pictures) {
    const std::string name = picture.path.lexically_relative(folder).string();
    if (picture.caption.empty()) uncaptioned.push_back(name);
    if (is_much_enlarged(picture)) {
      small.push_back(concat(name, " (", picture.size.width, "x", picture.size.height, ")"));
    }
  }
  const auto warn = [&](const std::string& finding, const std::vector<std::string>& names,
                        const std::string& remedy) {
    if (names.empty()) return;
    set.warnings.push_back(concat(folder.string(), ": ", finding, ": ", first_few(names), ". ", remedy));
  };
  warn("a number in a folder's name is not taken for repeats", {doubtful_names.begin(), doubtful_names.end()},
       concat("Repeats are written as in \"10_name\", from 1 to ", most_repeats, "."));
  warn("pictures with no caption and no trigger train on an empty prompt", uncaptioned,
       "Set a trigger, or write a .txt file beside each.");
  warn("pictures much smaller than their bucket will be blurred by enlarging", small,
       "Use larger pictures or a lower resolution.");
}

}  // namespace

PictureSet scan_pictures(const fs::path& folder, const std::string& trigger,
                         const std::vector<Size>& buckets) {
  PictureSet set;
  const std::vector<fs::path> files = visible_files(folder, set.warnings);
  FileIndex index;
  for (const fs::path& path : files) index.try_emplace({without_extension(path), extension_of(path)}, path);

  std::set<std::string> doubtful_names;
  for (const fs::path& path : files) {
    if (!looks_like_picture(path)) continue;
    const FolderRule rule = folder_rule(folder, path, doubtful_names);
    try {
      verify_picture(path);
      const Size size = picture_size(path);
      set.pictures.push_back(
          {.path = path,
           .caption = with_trigger(caption_beside(path, index).value_or(rule.caption), trigger),
           .size = size,
           .bucket = nearest_bucket(buckets, size),
           .repeats = rule.repeats,
           .folder = decode_text(rule.name)});
    } catch (const InputError& error) {
      set.warnings.push_back(
          concat(error.what(), " Until then, ", path.filename().string(), " is left out."));
    }
  }

  if (set.pictures.empty()) {
    throw InputError(folder.string(), ": holds no usable picture. ",
                     set.warnings.empty() ? "Put JPEG, PNG or WebP files in it, or choose another folder."
                                          : "The first problem: " + set.warnings.front());
  }
  add_grouped_warnings(folder, doubtful_names, set);
  return set;
}

}  // namespace halftune
