#include <fnmatch.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text_encoding.h"
#include "data/text/text_files.h"

namespace halftune {
namespace {

// One value stands for a list of one.
std::vector<YAML::Node> yaml_items(const YAML::Node& node) {
  if (!node || node.IsNull()) return {};
  if (!node.IsSequence()) return {node};
  return {node.begin(), node.end()};
}

CardConfig card_config_of(const YAML::Node& node) {
  CardConfig config{.name = node["config_name"].as<std::string>("default")};
  config.is_default = node["default"].as<bool>(config.name == "default");
  const fs::path folder =
      node["data_dir"] && !node["data_dir"].IsNull() ? node["data_dir"].as<std::string>() : "";
  const auto add = [&](const std::string& name, const std::vector<YAML::Node>& patterns) {
    CardSplit& split = config.splits.emplace_back(CardSplit{.name = name});
    for (const YAML::Node& pattern : patterns) {
      split.patterns.push_back((folder / pattern.as<std::string>()).lexically_normal());
    }
  };
  for (const YAML::Node& entry : yaml_items(node["data_files"])) {
    if (!entry.IsMap()) {
      add("train", {entry});
    } else if (entry["path"]) {
      add(entry["split"].as<std::string>("train"), yaml_items(entry["path"]));
    } else {
      for (const auto& pair : entry) add(pair.first.as<std::string>(), yaml_items(pair.second));
    }
  }
  if (config.splits.empty()) add("", {YAML::Node("**")});
  return config;
}

// With the line break before it, so that its lines keep their numbers. Empty if there is none.
std::string card_header(const fs::path& path) {
  constexpr std::uintmax_t largest_card = 16U << 20U;
  if (std::error_code unknown; fs::file_size(path, unknown) > largest_card) return "";
  // Only its patterns matter, so no encoding can be wrong enough to refuse.
  const std::string bytes = read_file(path);
  const std::string text = replace_all(
      recode_text(bytes.substr(byte_order_mark(bytes).size()), marked_encoding(bytes), "UTF-8"), "\r", "");
  const std::size_t start = text.find_first_not_of(" \n");
  if (start == std::string::npos || text.compare(start, 3, "---") != 0) return "";
  return text.substr(start + 3, text.find("\n---", start) - start - 3);
}

}  // namespace

std::map<std::string, std::string> card_values(const fs::path& path) try {
  std::map<std::string, std::string> values;
  const YAML::Node header = YAML::Load(card_header(path));
  if (!header.IsMap()) return values;
  for (const auto& entry : header) {
    if (entry.second.IsScalar()) values[entry.first.Scalar()] = entry.second.Scalar();
  }
  return values;
} catch (const YAML::Exception&) {
  return {};
}

bool CardSplit::holds(const std::string& file) const {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    const int flags = pattern.find("**") == std::string::npos ? FNM_PATHNAME : 0;
    return ::fnmatch(pattern.c_str(), file.c_str(), flags) == 0 ||
           ::fnmatch(replace_all(pattern, "**/", "").c_str(), file.c_str(), FNM_PATHNAME) == 0;
  });
}

std::optional<DatasetCard> read_dataset_card(const fs::path& path) {
  const std::string header = card_header(path);
  const auto has = [&](const char* key) { return header.find(concat('\n', key, ':')) != std::string::npos; };
  constexpr std::array keys = {"configs",         "dataset_info", "license", "task_categories",
                               "size_categories", "pretty_name",  "language"};
  if (std::ranges::none_of(keys, has)) return std::nullopt;
  DatasetCard card;
  if (!has("configs")) return card;
  try {
    for (const YAML::Node& node : yaml_items(YAML::Load(header)["configs"])) {
      // Older cards list bare names.
      if (node.IsMap()) card.configs.push_back(card_config_of(node));
    }
  } catch (const YAML::Exception& error) {
    throw InputError(path.string(), ", line ", std::max(error.mark.line, 0) + 1,
                     ": its configs, which say what files to train on, cannot be read (",
                     printable_text(error.msg), "). Mend them, or name the card in dataset.exclude.");
  }
  return card;
}

}  // namespace halftune
