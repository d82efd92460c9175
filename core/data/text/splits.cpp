#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "data/file_names.h"
#include "data/images/image_list.h"
#include "data/text/text_files.h"

namespace halftune {
namespace {

constexpr const char* own_dataset_remedy = "To train on one, give it a [[dataset]] of its own.";

enum class SplitRole { unnamed, training, other };

SplitRole role_of_word(const std::string& word) {
  static const std::set<std::string> others = {"validation", "valid", "dev",        "val",     "test",
                                               "testing",    "eval",  "evaluation", "holdout", "heldout"};
  if (word == "train" || word == "training") return SplitRole::training;
  return others.contains(word) ? SplitRole::other : SplitRole::unnamed;
}

SplitRole role_of_name(const std::string& name) {
  SplitRole role = SplitRole::unnamed;
  for (const std::string& word : words_of_name(name)) {
    if (role != SplitRole::training && role_of_word(word) != SplitRole::unnamed) role = role_of_word(word);
  }
  return role;
}

// The innermost part of a file's path that speaks of a split.
struct SplitMark {
  SplitRole role = SplitRole::unnamed;
  std::string pattern;     // the path up to there, with a star for the split: the same for its siblings
  bool ends_name = false;  // as in alpaca_test, and not in test_pilots
  bool is_loose = false;   // as in UnitTest, blood_tests and web_dev, which may well be subjects
};

// With the words that only capitals part, and plurals as singulars.
std::string loosely_spelled(const std::string& name) {
  std::vector<std::string> words = words_of_name(spaced_at_capitals(name));
  for (std::string& word : words) {
    if (is_one_of(word, "tests evals")) word.pop_back();
  }
  return join(words, " ");
}

SplitMark split_mark_of(const CorpusFile& file) {
  for (const bool loosely : {false, true}) {
    for (fs::path part = name_without_packing(file.name); !part.empty(); part = part.parent_path()) {
      const std::string name = loosely ? loosely_spelled(part.filename()) : part.filename().string();
      SplitMark mark{.role = role_of_name(name), .pattern = part.parent_path(), .is_loose = true};
      if (mark.role == SplitRole::unnamed) continue;
      const std::vector<std::string> words = words_of_name(name);
      for (const std::string& word : words) {
        const bool is_split = role_of_word(word) != SplitRole::unnamed && word != "training";
        mark.pattern += is_split ? "/*" : "/" + word;
        if (!is_one_of(word, "of set data dataset split")) mark.ends_name = is_split;
        if (!loosely && role_of_word(word) != SplitRole::unnamed && (word != "dev" || words.front() == "dev"))
          mark.is_loose = false;
      }
      return mark;
    }
  }
  return {};
}

// The name of its split, whatever that is, where a file lies as push_to_hub or save_to_disk put it.
std::string stored_split_of(const fs::path& folder, const CorpusFile& file) {
  const fs::path above = fs::path(file.name).parent_path();
  std::error_code unknown;
  if (!above.empty() && fs::exists(folder / above.parent_path() / "dataset_dict.json", unknown))
    return above.filename();
  const std::string name = file.path.filename();
  constexpr std::size_t digits = 5;
  const std::size_t of = name.find("-of-");
  const bool is_shard = of != std::string::npos && of > digits + 1 && name[of - digits - 1] == '-';
  return above.filename() == "data" && is_shard ? name.substr(0, of - digits - 1) : "";
}

// Takes out the files that `goes` picks, unless it picks all. Returns the names of those picked.
template <typename Goes>
std::vector<std::string> take_out(std::vector<CorpusFile>& files, const Goes& goes) {
  std::vector<std::string> names;
  for (const CorpusFile& file : files) {
    if (goes(file)) names.push_back(file.name);
  }
  if (names.size() < files.size()) std::erase_if(files, goes);
  return names;
}

template <typename IsOther>
void leave_out_splits(const fs::path& folder, std::vector<CorpusFile>& files, const IsOther& is_other,
                      std::vector<std::string>& warnings) {
  const std::size_t count = files.size();
  const std::vector<std::string> names = take_out(files, is_other);
  if (names.size() == count) {
    add_grouped_warning(warnings, folder, "there is no training split, so another is trained on", names,
                        "Do not judge the result by it.");
  } else {
    add_grouped_warning(warnings, folder, "splits that are not for training are left out", names,
                        own_dataset_remedy);
  }
}

void keep_by_names(const fs::path& folder, std::vector<CorpusFile>& files,
                   std::vector<std::string>& warnings) {
  std::set<std::string> training_patterns;
  bool names_training = false;
  bool stores_training = false;
  for (const CorpusFile& file : files) {
    if (const SplitMark mark = split_mark_of(file); mark.role == SplitRole::training) {
      training_patterns.insert(mark.pattern);
      names_training = names_training || !mark.is_loose;
    }
    stores_training = stores_training || role_of_name(stored_split_of(folder, file)) == SplitRole::training;
  }
  const auto is_other = [&](const CorpusFile& file) {
    if (const std::string stored = stored_split_of(folder, file); stores_training && !stored.empty()) {
      return role_of_name(stored) != SplitRole::training;
    }
    const SplitMark mark = split_mark_of(file);
    if (mark.role != SplitRole::other) return false;
    // Documents have titles, in which "test" and "dev" are words like any other.
    if (mark.is_loose || text_file_kind(file.path) == TextFileKind::document)
      return training_patterns.contains(mark.pattern);
    return mark.ends_name || names_training;
  };
  leave_out_splits(folder, files, is_other, warnings);
  std::vector<std::string> doubtful;
  for (const CorpusFile& file : files) {
    const SplitMark mark = split_mark_of(file);
    if (mark.role == SplitRole::other && mark.is_loose && (mark.ends_name || names_training) &&
        text_file_kind(file.path) != TextFileKind::document) {
      doubtful.push_back(file.name);
    }
  }
  add_grouped_warning(warnings, folder, "files train, though their names suggest a split for testing",
                      doubtful, "Name such a split in dataset.exclude, and rename any other file.");
}

bool config_holds(const CardConfig& config, const CorpusFile& file) {
  return std::ranges::any_of(config.splits, [&](const CardSplit& split) { return split.holds(file.name); });
}

// Of those whose files are there. Null if there is none.
const CardConfig* chosen_config(const fs::path& folder, const std::vector<CardConfig>& configs,
                                const std::vector<CorpusFile>& files) {
  std::vector<std::string> names;
  const CardConfig* found = nullptr;
  for (const CardConfig& config : configs) {
    if (std::ranges::none_of(files, [&](const CorpusFile& file) { return config_holds(config, file); }))
      continue;
    if (config.is_default) return &config;
    names.push_back(config.name);
    found = &config;
  }
  if (names.size() <= 1) return found;
  throw InputError(folder.string(),
                   ": its card lists several configurations, and no default: ", first_few(names),
                   ". Set dataset.path to the folder or file of one, and give each other that should train a "
                   "[[dataset]] of its own.");
}

}  // namespace

void keep_training_split(const fs::path& folder, const std::vector<CardConfig>& configs,
                         std::vector<CorpusFile>& files, std::vector<std::string>& warnings) {
  const CardConfig* config = chosen_config(folder, configs, files);
  if (config == nullptr) return keep_by_names(folder, files, warnings);
  add_grouped_warning(warnings, folder,
                      concat("files outside the card's configuration \"", config->name, "\" are left out"),
                      take_out(files, [&](const CorpusFile& file) { return !config_holds(*config, file); }),
                      own_dataset_remedy);
  if (config->splits.front().name.empty()) return keep_by_names(folder, files, warnings);

  // Splits may be named for languages or sources instead.
  const bool names_training = std::ranges::any_of(
      config->splits, [](const CardSplit& split) { return role_of_name(split.name) == SplitRole::training; });
  const SplitRole wanted = names_training ? SplitRole::training : SplitRole::unnamed;
  const auto is_other = [&](const CorpusFile& file) {
    return std::ranges::none_of(config->splits, [&](const CardSplit& split) {
      return role_of_name(split.name) == wanted && split.holds(file.name);
    });
  };
  leave_out_splits(folder, files, is_other, warnings);
}

}  // namespace halftune
