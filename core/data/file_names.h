#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/files.h"

namespace halftune {

// In lower case, with its dot.
std::string extension_of(const fs::path& path);
bool looks_like_image(const fs::path& path);

// The path inside the folder, in UTF-8 and with forward slashes.
std::string name_inside(const fs::path& folder, const fs::path& path);
std::string without_extension(const std::string& name);

// As in a.jsonl.gz, which is "a" without its packing.
bool is_compressed_name(const fs::path& path);
std::string name_without_packing(const std::string& name);

// The same for names that Windows or macOS take for one: in another letter case or Unicode normal form.
std::string loose_name(const std::string& name);

// Finds the number of what has exactly a name, or else of the only thing that has it loosely.
class NameIndex {
 public:
  // Of several with one name, the first counts.
  void add(const std::string& name, std::size_t number);
  void add_exactly(const std::string& name, std::size_t number) { exact_.try_emplace(name, number); }
  std::optional<std::size_t> find(const std::string& name) const;

 private:
  std::unordered_map<std::string, std::size_t> exact_;
  std::unordered_map<std::string, std::optional<std::size_t>> loose_;
};

}  // namespace halftune
