#include "formats/public_names.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/bounded_json.h"
#include "base/hub_id.h"
#include "base/strings.h"

namespace halftune {

std::string public_name(const fs::path& path) {
  if (parse_hub_id(path.string())) return path.string();
  const fs::path whole = without_last_slash(path);
  const fs::path named = whole.filename() == "model_index.json" ? whole.parent_path() : whole;
  constexpr std::string_view mark = "models--";
  const std::string repository = named.parent_path().parent_path().filename().string();
  if (named.parent_path().filename() == "snapshots" && repository.starts_with(mark)) {
    const std::string id = replace_all(repository.substr(mark.size()), "--", "/");
    if (parse_hub_id(id)) return id;
  }
  return named.filename().string();
}

nlohmann::json without_local_paths(nlohmann::json config) {
  // A modular index lists a source for each part. diffusers wants one, but prefers the folder's own files.
  if (config.is_array() && !config.empty() && config.back().is_object()) {
    for (auto& value : config.back()) {
      if (value.is_string() && value.get<std::string>().starts_with('/'))
        value = public_name(value.get<std::string>());
    }
  }
  if (!config.is_object()) return config;
  nlohmann::json kept = nlohmann::json::object();
  for (const auto& entry : config.items()) {
    const auto ends_key = [&](const char* ending) { return entry.key().ends_with(ending); };
    if (entry.value().is_string() && std::ranges::any_of(std::array{"_path", "_file", "_dir"}, ends_key))
      continue;
    kept[entry.key()] = without_local_paths(entry.value());
  }
  return kept;
}

std::string public_config_text(const fs::path& file) {
  const nlohmann::json config = read_json(file);
  const nlohmann::json kept = without_local_paths(config);
  return kept == config ? read_file(file) : kept.dump(2) + "\n";
}

}  // namespace halftune
