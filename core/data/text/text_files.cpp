#include "data/text/text_files.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/hub_id.h"
#include "base/model_files.h"
#include "base/text_encoding.h"
#include "data/file_names.h"
#include "data/images/image_list.h"
#include "text/regex.h"

namespace halftune {
namespace {

constexpr const char* text_file_sorts = "text (.txt, .md) or records (.jsonl, .json, .csv, .parquet, .arrow)";

// By its own name too, as a user's texts may be about previews or checkpoints.
bool is_written_by_a_run(const std::string& name) {
  static const Regex written(
      R"((?:\A|/)(?:previews/[^/]+-[0-9]{6,}-[0-9]+\.(?:txt|png)|checkpoints/[^/]+\.checkpoint)\z)");
  return !written.matches(name).empty();
}

// An output folder may lie inside a dataset, and a run must not train on what it wrote.
std::vector<fs::path> files_but_outputs(const fs::path& folder, std::vector<std::string>& warnings) {
  std::vector<fs::path> files = visible_files(folder, warnings, "texts");
  std::erase_if(files, [&](const fs::path& path) { return is_written_by_a_run(name_inside(folder, path)); });
  std::set<fs::path> models;
  for (const fs::path& path : files) {
    const fs::path above = path.lexically_relative(folder).parent_path();
    if (path.filename() == peft_config_name || path.filename() == "tokenizer_config.json" ||
        path.filename() == "trainer_state.json" ||
        (has_weights_extension(path.native()) && std::ranges::count(above, fs::path("checkpoints")) > 0)) {
      models.insert(above);
    }
  }
  std::erase_if(files, [&](const fs::path& path) {
    fs::path above = path.lexically_relative(folder).parent_path();
    for (; above.has_relative_path(); above = above.parent_path()) {
      if (models.contains(above)) return true;
    }
    return false;
  });
  return files;
}

bool holds_records(const CorpusFile& file) { return text_file_kind(file.path) != TextFileKind::document; }

// What save_to_disk, the hub and other trainers keep beside the data, and no example is in.
bool is_bookkeeping(const fs::path& path) {
  const std::string name = path.filename();
  if (name == "dataset_info.json" || name == "dataset_infos.json" || name == "dataset_dict.json") return true;
  // Dataset.map leaves its results beside what it read.
  const bool may_be = name == "state.json" || (name.starts_with("cache-") && name.ends_with(".arrow"));
  std::error_code unknown;
  return may_be && fs::exists(path.parent_path() / "dataset_info.json", unknown);
}

bool is_page_about_data(const fs::path& path) {
  static const std::set<std::string> titles = {"license",  "licence",   "notice",
                                               "citation", "changelog", "copying"};
  const std::string title = ascii_lower(path.stem());
  const TextFileKind kind = text_file_kind(path);
  return (kind == TextFileKind::document || kind == TextFileKind::other) &&
         (title.starts_with("readme") || title.starts_with("license-") || titles.contains(title));
}

// Among documents, a README is one more. Beside records, under a card or alone with files that cannot be
// read, it is only about the data.
void drop_pages_about_data(std::vector<CorpusFile>& files, bool has_card, std::vector<std::string>& others) {
  const auto is_page = [](const CorpusFile& file) { return is_page_about_data(file.path); };
  std::erase_if(others, [](const std::string& name) { return is_page_about_data(name); });
  if (has_card || std::ranges::any_of(files, holds_records) ||
      (!others.empty() && std::ranges::all_of(files, is_page))) {
    std::erase_if(files, is_page);
  }
}

// What a repository keeps at its top, under names that a document may have too.
bool is_named_like_a_repository_page(const CorpusFile& file) {
  return !holds_records(file) && file.name.find('/') == std::string::npos &&
         is_one_of(join(words_of_name(file.path.stem()), ""),
                   "requirements requirementsdev contributing contributors authors maintainers codeofconduct "
                   "datasheet datacard datasetcard modelcard security changes todo acknowledgements "
                   "acknowledgments termsofuse shasums mdsums checksums");
}

void drop_repository_pages(const fs::path& folder, bool has_card, std::vector<CorpusFile>& files,
                           std::vector<std::string>& warnings) {
  const bool has_records = std::ranges::any_of(files, holds_records);
  if ((!has_card && !has_records) || std::ranges::all_of(files, is_named_like_a_repository_page)) return;
  const bool is_repository = has_card && has_records;
  std::vector<std::string> pages;
  std::vector<std::string> doubtful;
  std::erase_if(files, [&](const CorpusFile& file) {
    const bool is_named_so = is_named_like_a_repository_page(file);
    const bool is_in_capitals = std::ranges::none_of(
        file.path.stem().string(), [](char letter) { return letter >= 'a' && letter <= 'z'; });
    const bool is_page = is_named_so && (is_repository || is_in_capitals);
    if (is_named_so || (is_repository && !holds_records(file)))
      (is_page ? pages : doubtful).push_back(file.name);
    return is_page;
  });
  add_grouped_warning(warnings, folder, "pages about the data are left out", pages,
                      "To train on one, give it a [[dataset]] of its own.");
  add_grouped_warning(warnings, folder, "documents train, though they may only be about the data", doubtful,
                      "Name those that are in dataset.exclude.");
}

// Hubs serve the same records in several packings, and unpacking a file may leave the packed one.
std::vector<std::string> drop_other_packings(std::vector<CorpusFile>& files) {
  const auto is_packed = [](const CorpusFile& file) {
    return is_compressed_name(file.path) || text_file_kind(file.path) == TextFileKind::columnar;
  };
  const auto key = [](const CorpusFile& file) {
    return std::pair(name_without_packing(file.name), holds_records(file));
  };
  std::set<std::pair<std::string, bool>> seen;
  for (const CorpusFile& file : files) {
    if (!is_packed(file)) seen.insert(key(file));
  }
  std::vector<std::string> copies;
  for (CorpusFile& file : std::exchange(files, {})) {
    if (is_packed(file) && !seen.insert(key(file)).second) {
      copies.push_back(file.name);
    } else {
      files.push_back(std::move(file));
    }
  }
  return copies;
}

// Unlike a packed file, a.csv beside a.json may well hold other records.
std::vector<std::string> namesakes_among(const std::vector<CorpusFile>& files) {
  std::map<std::string, std::vector<std::string>> by_stem;
  for (const CorpusFile& file : files) {
    if (holds_records(file)) by_stem[name_without_packing(file.name)].push_back(file.name);
  }
  std::vector<std::string> namesakes;
  for (const auto& [stem, names] : by_stem) {
    if (names.size() > 1) namesakes.insert(namesakes.end(), names.begin(), names.end());
  }
  return namesakes;
}

// Going by names such as train-00000-of-00003.parquet. A shard that is `excluded` is not missed.
std::vector<std::string> incomplete_shards(const std::vector<CorpusFile>& files,
                                           const std::set<std::string>& excluded) {
  static const Regex numbering(R"((?<![0-9])[0-9]{2,6}[-_]of[-_][0-9]{2,6}(?![0-9])(?![^/]*/))");
  std::map<std::pair<std::string, std::size_t>, std::set<std::size_t>> sets;
  const auto note = [&](const std::string& name, bool may_open_set) {
    for (const auto& [begin, end] : numbering.matches(name)) {
      const std::pair<std::string, std::size_t> key(name.substr(0, begin),
                                                    std::stoul(name.substr(name.find("of", begin) + 3)));
      if (may_open_set || sets.contains(key)) sets[key].insert(std::stoul(name.substr(begin, end - begin)));
    }
  };
  for (const CorpusFile& file : files) note(file.name, true);
  for (const std::string& name : excluded) note(name, false);
  std::vector<std::string> incomplete;
  for (const auto& [key, numbers] : sets) {
    if (numbers.size() < key.second)
      incomplete.push_back(concat(key.first, "* (", numbers.size(), " of ", key.second, ")"));
  }
  return incomplete;
}

std::vector<CorpusFile> files_of_folder(const TextSource& source, std::vector<std::string>& warnings) {
  const std::set<std::string> excluded(source.exclude.begin(), source.exclude.end());
  std::set<std::string> unmatched = excluded;
  std::vector<CorpusFile> files;
  std::vector<std::string> others;
  std::optional<DatasetCard> card;
  for (const fs::path& path : files_but_outputs(source.path, warnings)) {
    std::string name = name_inside(source.path, path);
    if (excluded.contains(name)) {
      unmatched.erase(name);
    } else if (text_file_kind(path) == TextFileKind::other) {
      others.push_back(std::move(name));
    } else if (!is_bookkeeping(path)) {
      if (name == "README.md") card = read_dataset_card(path);
      files.push_back({.path = path, .name = std::move(name)});
    }
  }
  const bool has_pages = !files.empty();
  drop_pages_about_data(files, card.has_value(), others);
  if (files.empty() && unmatched.size() < excluded.size()) {
    throw InputError(source.path.string(), ": dataset.exclude leaves no text. Take a name out of it.");
  }
  if (files.empty()) {
    throw InputError(source.path.string(), ": holds no text", has_pages ? " but a page about the data" : "",
                     others.empty() ? "" : (has_pages ? ", and " : ", only ") + first_few(others),
                     ". Give it files of ", text_file_sorts,
                     ": unpack an archive, and save a spreadsheet as CSV.");
  }
  add_grouped_warning(warnings, source.path, "dataset.exclude names no file",
                      {unmatched.begin(), unmatched.end()}, "Give each as a path inside the folder.");
  add_grouped_warning(warnings, source.path, "files of other kinds are left out", others,
                      concat("Save them as ", text_file_sorts, ", or name them in dataset.exclude."));
  keep_training_split(source.path, card.value_or(DatasetCard()).configs, files, warnings);
  add_grouped_warning(warnings, source.path, "other packings of a file of the same name are left out",
                      drop_other_packings(files),
                      "Rename one that is no copy, or name it in dataset.exclude.");
  drop_repository_pages(source.path, card.has_value(), files, warnings);
  add_grouped_warning(warnings, source.path, "files of one name in several formats all train",
                      namesakes_among(files), "Name the copies in dataset.exclude.");
  add_grouped_warning(warnings, source.path, "only some shards are there", incomplete_shards(files, excluded),
                      "To train on all the data, download the rest.");
  return files;
}

}  // namespace

TextFileKind text_file_kind(const fs::path& path) {
  using enum TextFileKind;
  static const std::map<std::string, TextFileKind> kinds = {
      {".txt", document}, {".text", document},  {".md", document},      {".markdown", document},
      {".rst", document}, {".jsonl", json},     {".ndjson", json},      {".json", json},
      {".csv", csv},      {".tsv", csv},        {".parquet", columnar}, {".parq", columnar},
      {".pq", columnar},  {".arrow", columnar}, {".arrows", columnar},  {".feather", columnar}};
  const bool compressed = is_compressed_name(path);
  if (compressed && !path.stem().has_extension()) return document;
  const auto kind = kinds.find(extension_of(compressed ? path.stem() : path));
  return kind == kinds.end() ? other : kind->second;
}

std::vector<CorpusFile> list_text_files(const TextSource& source, std::vector<std::string>& warnings) {
  if (std::error_code unknown; fs::is_regular_file(source.path, unknown)) {
    return {{.path = source.path, .name = printable_text(source.path.filename().native())}};
  }
  if (std::error_code unknown; !fs::exists(source.path, unknown) && !unknown) {
    throw InputError(source.path.string(), ": does not exist. Set dataset.path to a file or folder of ",
                     text_file_sorts, ".");
  }
  return files_of_folder(source, warnings);
}

bool holds_text(const fs::path& path) {
  if (std::error_code unknown; fs::is_regular_file(path, unknown)) return true;
  try {
    std::vector<std::string> ignored;
    const std::vector<fs::path> files = files_but_outputs(path, ignored);
    const auto is_text = [](const fs::path& file) { return text_file_kind(file) != TextFileKind::other; };
    // A card may show an image, and no caption is kept in such a file.
    const auto is_shard = [](const fs::path& file) {
      return text_file_kind(file) == TextFileKind::columnar && file.stem() != "metadata";
    };
    return std::ranges::any_of(files, is_shard) ||
           (std::ranges::none_of(files, looks_like_image) && std::ranges::any_of(files, is_text));
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace halftune
