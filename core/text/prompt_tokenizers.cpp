#include "text/prompt_tokenizers.h"

#include <map>
#include <mutex>
#include <set>

#include "base/strings.h"

namespace halftune {
namespace {

std::set<std::string> file_stamps(const fs::path& folder) {
  std::set<std::string> stamps;
  std::error_code unknown;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, unknown)) {
    stamps.insert(concat(file.path().string(), " ", file.file_size(unknown), " ",
                         file.last_write_time(unknown).time_since_epoch().count()));
  }
  return stamps;
}

}  // namespace

Tokenizer prompt_tokenizer(PromptVocabulary vocabulary, const fs::path& folder) {
  std::error_code absent;
  const bool has_own = !folder.empty() && (fs::exists(folder / "tokenizer.json", absent) ||
                                           fs::exists(folder / "vocab.json", absent));
  const fs::path chosen =
      has_own ? folder
              : resource_path(vocabulary == PromptVocabulary::qwen ? "qwen-tokenizer" : "t5-tokenizer");

  // The window opens its model again at each edit.
  static std::mutex mutex;
  static std::map<PromptVocabulary, std::pair<std::set<std::string>, Tokenizer>> latest;
  const std::scoped_lock lock(mutex);
  std::set<std::string> stamps = file_stamps(chosen);
  if (const auto known = latest.find(vocabulary); known != latest.end() && known->second.first == stamps)
    return known->second.second;
  Tokenizer tokenizer(chosen);
  latest.insert_or_assign(vocabulary, std::pair{std::move(stamps), tokenizer});
  return tokenizer;
}

}  // namespace halftune
