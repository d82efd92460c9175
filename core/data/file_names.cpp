#include "data/file_names.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "base/text_encoding.h"
#include "text/unicode.h"

namespace halftune {

std::string extension_of(const fs::path& path) { return ascii_lower(path.extension().string()); }

bool looks_like_image(const fs::path& path) {
  constexpr std::array extensions = {".jpg", ".jpeg", ".jpe", ".jfif", ".png",  ".webp", ".heic", ".heif",
                                     ".hif", ".avif", ".jxl", ".tif",  ".tiff", ".gif",  ".bmp"};
  return std::ranges::find(extensions, extension_of(path)) != extensions.end();
}

std::string name_inside(const fs::path& folder, const fs::path& path) {
  std::string name;
  // An old archive leaves names in a code page of its own, inside folders that are named in UTF-8.
  for (const fs::path& part : path.lexically_relative(folder)) {
    name += (name.empty() ? "" : "/") + printable_text(part.native());
  }
  return name;
}

std::string without_extension(const std::string& name) {
  const std::size_t dot = name.find_last_of("./");
  return dot == std::string::npos || name[dot] == '/' ? name : name.substr(0, dot);
}

bool is_compressed_name(const fs::path& path) {
  constexpr std::array extensions = {".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".lz4"};
  return std::ranges::find(extensions, extension_of(path)) != extensions.end();
}

std::string name_without_packing(const std::string& name) {
  return without_extension(is_compressed_name(name) ? without_extension(name) : name);
}

std::string loose_name(const std::string& name) { return simplify_text(name); }

void NameIndex::add(const std::string& name, std::size_t number) {
  if (!exact_.try_emplace(name, number).second) return;
  const auto entry = loose_.try_emplace(loose_name(name), number).first;
  if (entry->second != number) entry->second.reset();
}

std::optional<std::size_t> NameIndex::find(const std::string& name) const {
  if (const auto exact = exact_.find(name); exact != exact_.end()) return exact->second;
  if (loose_.empty()) return std::nullopt;
  const auto loose = loose_.find(loose_name(name));
  return loose == loose_.end() ? std::nullopt : loose->second;
}

std::vector<std::string> words_of_name(const std::string& name) {
  constexpr std::string_view separators = "-._()[]0123456789";
  std::string spaced = ascii_lower(name);
  std::ranges::replace_if(
      spaced, [&](char letter) { return separators.find(letter) != std::string_view::npos; }, ' ');
  std::vector<std::string> words;
  for (std::string word : split(spaced, ' ')) {
    for (const std::string_view ending : {"set", "data", "dataset", "split"}) {
      if (!word.ends_with(ending)) continue;
      const std::string start = word.substr(0, word.size() - ending.size());
      if (!is_one_of(start, "train training test testing val valid validation eval dev holdout")) continue;
      words.push_back(start);
      word = ending;
    }
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

std::string spaced_at_capitals(const std::string& name) {
  std::string spaced;
  for (const char letter : name) {
    if (letter >= 'A' && letter <= 'Z' && !spaced.empty() && spaced.back() >= 'a' && spaced.back() <= 'z')
      spaced += ' ';
    spaced += letter;
  }
  return spaced;
}

bool is_one_of(std::string_view word, std::string_view words) {
  return (" " + std::string(words) + " ").find(" " + std::string(word) + " ") != std::string::npos;
}

}  // namespace halftune
