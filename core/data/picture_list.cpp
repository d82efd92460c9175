#include "data/picture_list.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/text_encoding.h"
#include "data/captions.h"
#include "data/folder_walk.h"

namespace halftune {
namespace {

constexpr std::int64_t most_repeats = 1000;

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

void read_caption_beside(ListedPicture& picture, const FileIndex& files) {
  picture.caption_file = without_extension(picture.path) += ".txt";
  for (const char* extension : {".txt", ".caption"}) {
    const auto file = files.find({without_extension(picture.path), extension});
    if (file == files.end()) continue;
    picture.caption_file = file->second;
    try {
      picture.caption = read_caption(file->second);
    } catch (const InputError& error) {
      picture.problem = error.what();
    }
    if (!picture.caption.empty() || !picture.problem.empty()) return;
  }
}

}  // namespace

std::string ListedPicture::training_caption(std::string_view trigger) const {
  return with_trigger(caption.empty() ? folder_caption : caption, trigger);
}

std::vector<ListedPicture> list_pictures(const fs::path& folder, std::vector<std::string>& warnings) {
  const std::vector<fs::path> files = visible_files(folder, warnings);
  FileIndex index;
  for (const fs::path& path : files) index.try_emplace({without_extension(path), extension_of(path)}, path);

  std::vector<ListedPicture> pictures;
  std::set<std::string> doubtful_names;
  for (const fs::path& path : files) {
    if (!looks_like_picture(path)) continue;
    const FolderRule rule = folder_rule(folder, path, doubtful_names);
    pictures.push_back({.path = path,
                        .name = decode_text(path.lexically_relative(folder).generic_string()),
                        .folder = decode_text(rule.name),
                        .folder_caption = rule.caption,
                        .repeats = rule.repeats});
    read_caption_beside(pictures.back(), index);
  }
  if (!doubtful_names.empty()) {
    warnings.push_back(
        grouped_warning(folder, "a number in a folder's name is not taken for repeats",
                        {doubtful_names.begin(), doubtful_names.end()},
                        concat("Repeats are written as in \"10_name\", from 1 to ", most_repeats, ".")));
  }
  return pictures;
}

std::string grouped_warning(const fs::path& folder, const std::string& finding,
                            const std::vector<std::string>& names, const std::string& remedy) {
  return concat(folder.string(), ": ", finding, ": ", first_few(names), ". ", remedy);
}

}  // namespace halftune
