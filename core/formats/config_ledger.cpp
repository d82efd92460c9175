#include "formats/config_ledger.h"

#include <algorithm>

#include "base/error.h"

namespace halftune {

using nlohmann::json;

std::vector<std::string> review_config(const fs::path& path, const json& config, const KnownKeys& keys) {
  std::string known = concat(keys.used, " ", keys.harmless);
  for (const auto& entry : keys.fixed.items()) {
    known += " " + entry.key();
    // A list gives a value for each level.
    const json value = config.value(entry.key(), json());
    const auto is_standard = [&](const json& one) { return one == entry.value(); };
    if (value.is_null() || is_standard(value) ||
        (value.is_array() && std::ranges::all_of(value, is_standard)))
      continue;
    throw InputError(entry.key(), " = ", value.is_structured() && value.size() > 4 ? "[...]" : value.dump(),
                     " is not supported. Use a model that has ", entry.value().dump(), " there.");
  }
  return unknown_key_warnings(path, unknown_keys(config, known));
}

std::vector<std::string> unknown_keys(const json& config, std::string_view known) {
  const std::vector<std::string> names = split(known, ' ');
  std::vector<std::string> unknown;
  for (const auto& [key, value] : config.items()) {
    // The libraries' notes to themselves start with an underscore.
    if (value.is_null() || key.starts_with('_') || std::ranges::count(names, key) > 0) continue;
    unknown.push_back(key);
  }
  return unknown;
}

std::vector<std::string> unknown_key_warnings(const fs::path& path, const std::vector<std::string>& keys) {
  if (keys.empty()) return {};
  return {concat(path.string(), ": these keys are unknown, and have no effect: ", join(keys, ", "), ".")};
}

}  // namespace halftune
