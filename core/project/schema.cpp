#include "project/schema.h"

#include <algorithm>

#include "base/strings.h"
#include "families/family.h"
#include "project/rows/rows.h"

namespace halftune {
namespace {

std::vector<Setting> make_schema() {
  std::vector<Setting> rows;
  for (const auto part : {input_rows, method_rows, training_rows, result_rows}) {
    std::ranges::copy(part(), std::back_inserter(rows));
  }
  return rows;
}

}  // namespace

bool Setting::applies_to(const FamilySpec* family) const {
  if (family != nullptr && name() == "references") return family->takes_references;
  return family == nullptr || (applies_to(family->medium) && std::ranges::count(family->idle_keys, key) == 0);
}

std::string Setting::table() const {
  return key.find('.') == std::string::npos ? "" : key.substr(0, key.find('.'));
}

std::string Setting::name() const { return split(key, '.').back(); }

std::string Setting::numbered_key(std::size_t dataset) const {
  return per_dataset() ? concat(table(), ".", dataset, ".", name()) : key;
}

SettingValue Setting::read(const Settings& settings, std::size_t dataset) const {
  return field.read(settings, dataset);
}

SettingValue Setting::default_value() const { return read(Settings{.datasets = {DatasetSettings{}}}); }

bool Setting::is_set(const Settings& settings, std::size_t dataset) const {
  const SettingValue value = read(settings, dataset);
  return value != default_value() && !(follows_model() && value == usual);
}

const std::vector<Setting>& schema() {
  static const std::vector<Setting> rows = make_schema();
  return rows;
}

const Setting* find_setting(std::string_view key) {
  const auto found = std::ranges::find(schema(), key, &Setting::key);
  return found == schema().end() ? nullptr : &*found;
}

void for_each_value(const Settings& settings,
                    const std::function<void(const Setting&, std::size_t dataset)>& visit) {
  for (const Setting& setting : schema()) {
    const std::size_t count = setting.per_dataset() ? settings.datasets.size() : 1;
    for (std::size_t dataset = 0; dataset < count; ++dataset) visit(setting, dataset);
  }
}

TextList setting_tables() {
  TextList tables;
  for (const Setting& setting : schema()) {
    if (tables.empty() || tables.back() != setting.table()) tables.push_back(setting.table());
  }
  return tables;
}

std::string table_heading(const std::string& table) {
  return table == dataset_table ? "[[" + table + "]]" : "[" + table + "]";
}

}  // namespace halftune
