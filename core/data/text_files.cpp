#include "data/text_files.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/peft_names.h"
#include "base/text_encoding.h"
#include "data/file_names.h"
#include "data/folder_walk.h"
#include "data/picture_list.h"

namespace halftune {
namespace {

constexpr const char* text_file_sorts = "text (.txt, .md) or records (.jsonl, .json, .csv)";

// An output folder may lie inside a dataset, and a run must not train on what it wrote.
std::vector<fs::path> files_but_outputs(const fs::path& folder, std::vector<std::string>& warnings) {
  std::vector<fs::path> files = visible_files(folder, warnings, "texts");
  std::set<fs::path> models;
  for (const fs::path& path : files) {
    if (path.filename() == peft_config_name || path.filename() == "tokenizer_config.json") {
      models.insert(path.lexically_relative(folder).parent_path());
    }
  }
  std::erase_if(files, [&](const fs::path& path) {
    fs::path above = path.lexically_relative(folder).parent_path();
    for (; above.has_relative_path(); above = above.parent_path()) {
      if (above.filename() == "previews" || above.filename() == "checkpoints" || models.contains(above))
        return true;
    }
    return false;
  });
  return files;
}

std::vector<CorpusFile> files_of_folder(const TextSource& source, std::vector<std::string>& warnings) {
  const std::set<std::string> excluded(source.exclude.begin(), source.exclude.end());
  std::set<std::string> unmatched = excluded;
  std::vector<CorpusFile> files;
  std::vector<std::string> others;
  for (const fs::path& path : files_but_outputs(source.path, warnings)) {
    std::string name = name_inside(source.path, path);
    if (excluded.contains(name)) {
      unmatched.erase(name);
    } else if (text_file_kind(path) == TextFileKind::other) {
      others.push_back(std::move(name));
    } else {
      files.push_back({.path = path, .name = std::move(name)});
    }
  }
  if (files.empty() && unmatched.size() < excluded.size()) {
    throw InputError(source.path.string(), ": dataset.exclude leaves no text. Take a name out of it.");
  }
  if (files.empty()) {
    throw InputError(source.path.string(), ": holds no text",
                     others.empty() ? "" : ", only " + first_few(others), ". Give it files of ",
                     text_file_sorts, ".");
  }
  add_grouped_warning(warnings, source.path, "dataset.exclude names no file",
                      {unmatched.begin(), unmatched.end()}, "Give each as a path inside the folder.");
  add_grouped_warning(warnings, source.path, "files of other kinds are left out", others,
                      concat("Save them as ", text_file_sorts, ", or name them in dataset.exclude."));
  return files;
}

// A downloaded dataset comes with a page about itself.
void warn_of_readme(const fs::path& folder, const std::vector<CorpusFile>& files,
                    std::vector<std::string>& warnings) {
  std::vector<std::string> documents;
  for (const CorpusFile& file : files) {
    if (text_file_kind(file.path) == TextFileKind::document) documents.push_back(file.name);
  }
  if (files.size() > 1 && documents.size() == 1 && ascii_lower(without_extension(documents[0])) == "readme") {
    add_grouped_warning(warnings, folder, "a page beside the records is trained on too", documents,
                        "Name it in dataset.exclude to leave it out.");
  }
}

}  // namespace

TextFileKind text_file_kind(const fs::path& path) {
  using enum TextFileKind;
  static const std::map<std::string, TextFileKind> kinds = {
      {".txt", document}, {".text", document}, {".md", document}, {".markdown", document}, {".rst", document},
      {".jsonl", json},   {".ndjson", json},   {".json", json},   {".csv", csv},           {".tsv", csv}};
  const auto kind = kinds.find(extension_of(path));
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
  std::vector<CorpusFile> files = files_of_folder(source, warnings);
  warn_of_readme(source.path, files, warnings);
  return files;
}

bool holds_text(const fs::path& path) {
  if (std::error_code unknown; fs::is_regular_file(path, unknown)) return true;
  try {
    std::vector<std::string> ignored;
    const std::vector<fs::path> files = files_but_outputs(path, ignored);
    return std::ranges::none_of(files, looks_like_picture) &&
           std::ranges::any_of(
               files, [](const fs::path& file) { return text_file_kind(file) != TextFileKind::other; });
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace halftune
