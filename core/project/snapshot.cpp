#include "project/snapshot.h"

#include <algorithm>

#include "base/bounded_json.h"
#include "base/utf8.h"
#include "project/validation.h"

namespace halftune {
namespace {

using nlohmann::json;

struct JsonWriter {
  json operator()(Unset) const { return nullptr; }

  // JSON has no string for a path that is not UTF-8, so its bytes are listed.
  json operator()(const std::string& text) const {
    return is_utf8(text) ? json(text) : json(std::vector<unsigned char>(text.begin(), text.end()));
  }

  json operator()(const auto& value) const { return value; }
};

SettingValue plain_value(const Setting& setting, const json& value) {
  const auto all = [&](auto predicate) {
    return std::all_of(value.begin(), value.end(), std::mem_fn(predicate));
  };
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_string()) return value.get<std::string>();
  if (value.is_array() && all(&json::is_string)) return value.get<TextList>();
  if (value.is_object() && all(&json::is_string)) return value.get<TextTable>();
  if (value.is_array() && all(&json::is_number_integer) && setting.field.kind == SettingKind::path) {
    const auto bytes = value.get<std::vector<unsigned char>>();
    return std::string(bytes.begin(), bytes.end());
  }
  throw refusal(setting, concat("this ", value.type_name()));
}

bool has_dataset(const json& snapshot, std::size_t dataset) {
  return std::ranges::any_of(schema(), [&](const Setting& setting) {
    return setting.per_dataset() && snapshot.contains(setting.numbered_key(dataset));
  });
}

}  // namespace

json to_snapshot(const Settings& settings) {
  json snapshot = json::object();
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    snapshot[setting.numbered_key(dataset)] = std::visit(JsonWriter{}, setting.read(settings, dataset));
  });
  return snapshot;
}

Settings from_snapshot(const json& snapshot) {
  Settings settings;
  try {
    if (!snapshot.is_object()) throw InputError("They are not a JSON object.");
    while (has_dataset(snapshot, settings.datasets.size())) settings.datasets.emplace_back();
    // Ranges are not checked: a run stays readable when one is narrowed later.
    for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
      const auto found = snapshot.find(setting.numbered_key(dataset));
      if (found == snapshot.end() || found->is_null()) return;
      setting.field.write(settings, dataset, converted(setting, plain_value(setting, *found), dataset));
    });
  } catch (const InputError& error) {
    throw InputError("The stored settings are damaged, or from a newer Halftune. ", error.what());
  }
  return settings;
}

std::string snapshot_text(const Settings& settings) { return json_line(to_snapshot(settings)); }

Settings from_snapshot_text(const std::string& text) {
  return from_snapshot(json::parse(text, nullptr, false));
}

std::vector<SettingChange> compare_settings(const Settings& before, const Settings& after) {
  std::vector<SettingChange> changes;
  const Settings& wider = before.datasets.size() > after.datasets.size() ? before : after;
  for_each_value(wider, [&](const Setting& setting, std::size_t dataset) {
    const auto value_in = [&](const Settings& settings) -> std::optional<SettingValue> {
      if (setting.per_dataset() && dataset >= settings.datasets.size()) return std::nullopt;
      return setting.read(settings, dataset);
    };
    const auto earlier = value_in(before);
    const auto later = value_in(after);
    // A dataset that comes or goes is told by the keys that it sets.
    if (earlier.value_or(setting.default_value()) == later.value_or(setting.default_value())) return;
    changes.push_back({.key = setting.numbered_key(dataset),
                       .before = earlier ? value_text(*earlier) : "(none)",
                       .after = later ? value_text(*later) : "(none)",
                       .allowed_on_resume = setting.may_change_on_resume || !earlier || !later});
  });
  return changes;
}

}  // namespace halftune
