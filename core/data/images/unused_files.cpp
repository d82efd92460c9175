#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <unordered_set>

#include "base/hub_id.h"
#include "base/strings.h"
#include "data/file_names.h"
#include "data/images/edits_file.h"
#include "data/images/listing_steps.h"

namespace halftune {
namespace {

// Notes, settings, scripts, models, other trainers' caches, and what file managers and photo programs leave.
bool is_harmless_litter(const fs::path& file) {
  constexpr std::array extensions = {".md",  ".toml",  ".yaml", ".yml", ".ini", ".log",
                                     ".py",  ".ipynb", ".sh",   ".bat", ".npz", ".db",
                                     ".xmp", ".aae",   ".url",  ".lnk", ".bak", ".tmp"};
  constexpr std::array names = {"config.json", "dataset_info.json", "dataset_infos.json",
                                "dataset-metadata.json", "metadata_cache.json"};
  const std::string name = ascii_lower(file.filename().string());
  return std::ranges::count(extensions, extension_of(file)) > 0 || std::ranges::count(names, name) > 0 ||
         has_weights_extension(name) || is_about_the_dataset(file) || name.ends_with(edits_extension) ||
         name.starts_with("events.out.tfevents") || name.ends_with("zone.identifier") || name.ends_with('~');
}

// Notes and settings, unless they are named for captions or after an image, or list images.
bool may_hold_captions(const fs::path& file, const std::unordered_set<std::string>& image_names) {
  const std::string extension = extension_of(file);
  if (!is_one_of(extension, ".md .yaml .yml .toml .ini") || is_about_the_dataset(file)) return false;
  if (image_names.contains(without_extension(file)) ||
      is_one_of(join(words_of_name(file.stem()), "_"),
                "caption captions metadata prompts tags descriptions")) {
    return true;
  }
  if (!is_one_of(extension, ".yaml .yml")) return false;
  std::string text = opening_of(file);
  std::ranges::replace_if(
      text, [](char letter) { return std::string_view("\r\n\"':,").find(letter) != std::string_view::npos; },
      ' ');
  return std::ranges::any_of(split(text, ' '), [&](const std::string& word) {
    return looks_like_image(word) && image_names.contains(file.parent_path() / word);
  });
}

// A run's output folder, or a model's.
bool holds_results(const fs::path& folder) {
  std::error_code absent;
  return fs::is_directory(folder / "checkpoints", absent) || fs::exists(folder / "model_index.json", absent);
}

}  // namespace

std::string opening_of(const fs::path& file) {
  if (std::error_code unknown; !fs::is_regular_file(file, unknown)) return "";
  std::string bytes(std::size_t{16} << 10U, '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.read(bytes.data(), std::ssize(bytes));
  bytes.resize(stream.gcount());
  // What is ASCII then reads the same in UTF-16.
  std::erase(bytes, '\0');
  return bytes;
}

std::vector<fs::path> unexplained_files(const fs::path& folder, const std::vector<fs::path>& files) {
  std::map<fs::path, bool> known;
  const auto lies_among_results = [&](const fs::path& file) {
    fs::path above = folder;
    return std::ranges::any_of(file.lexically_relative(folder).parent_path(), [&](const fs::path& part) {
      const auto [entry, is_new] = known.try_emplace(above /= part);
      if (is_new) entry->second = holds_results(above);
      return entry->second;
    });
  };
  std::unordered_set<std::string> image_names;
  for (const fs::path& file : files) {
    if (looks_like_image(file)) image_names.insert({file.native(), without_extension(file)});
  }
  std::vector<fs::path> others;
  for (const fs::path& file : files) {
    if (!looks_like_image(file) && !is_caption_file(file) &&
        (!is_harmless_litter(file) || may_hold_captions(file, image_names)) && !lies_among_results(file)) {
      others.push_back(file);
    }
  }
  return others;
}

void warn_of_unused_files(const fs::path& folder, const std::vector<fs::path>& unused,
                          const std::vector<ListedImage>& images, std::vector<std::string>& warnings) {
  if (unused.empty()) return;
  std::unordered_set<std::string> image_names;
  for (const ListedImage& image : images) image_names.insert({image.name, without_extension(image.name)});
  std::vector<std::string> companions;
  std::vector<std::string> others;
  for (const fs::path& file : unused) {
    const std::string name = name_inside(folder, file);
    (image_names.contains(without_extension(name)) ? companions : others).push_back(name);
  }
  add_grouped_warning(warnings, folder, "files that are named after an image are not read", companions,
                      "If they hold captions, save them as .txt files.");
  add_grouped_warning(warnings, folder, "files are not used", others,
                      "Save images as JPEG or PNG, and captions as .txt files or in a table with the columns "
                      "file_name and text.");
}

}  // namespace halftune
