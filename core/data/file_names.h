#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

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

// The words in the name of a file or folder, which hint at what it is for.

// In lower case, parted at punctuation and digits. "testset" is two words.
std::vector<std::string> words_of_name(const std::string& name);

// "AlpacaTest" is "Alpaca Test".
std::string spaced_at_capitals(const std::string& name);

// `words` are parted by spaces.
bool is_one_of(std::string_view word, std::string_view words);

// All that is neither hidden nor a folder, at any depth, in byte order folder by folder. Links are followed,
// but no folder is entered twice. Throws InputError for `folder` itself; one inside that cannot be read is a
// warning. `content` is what the messages call the files.
std::vector<fs::path> visible_files(const fs::path& folder, std::vector<std::string>& warnings,
                                    std::string_view content = "images");

}  // namespace halftune
