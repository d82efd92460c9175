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

}  // namespace halftune
