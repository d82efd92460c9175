#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "project/settings.h"
#include "project/value.h"

// One descriptor for each key. To add a setting, add its field to settings.h and its row to rows/.
namespace halftune {

struct FamilySpec;

// The newest version of the project file that this build reads.
inline constexpr std::int64_t project_format = 1;

// The one table that may be repeated.
inline constexpr std::string_view dataset_table = "dataset";

enum class SettingKind { boolean, integer, real, text, path, choice, text_list, targets, overrides };

struct Range {
  double low = 0;
  double high = 0;
  bool low_excluded = false;
  std::int64_t multiple_of = 1;
};

// What a text must look like, where its kind does not say enough.
struct TextRule {
  std::string wanted;
  bool (*accepts)(std::string_view text) = nullptr;
};

// Typed access to one field. `dataset` is an index into Settings::datasets, which only dataset keys use.
struct SettingField {
  SettingKind kind = SettingKind::text;
  TextList choices;  // of a choice, of the presets for targets, and of the values for overrides
  std::function<SettingValue(const Settings&, std::size_t dataset)> read;
  std::function<void(Settings&, std::size_t dataset, const SettingValue&)> write;  // expects a checked value
};

struct Setting {
  std::string key;  // such as "task", "train.steps" or "dataset.path"
  SettingField field;
  std::string label;
  std::string help;     // a line for the form and the project file
  std::string details;  // what it needs and costs, for the reference and the form's tooltip
  std::optional<Range> range;
  std::optional<TextRule> rule;    // for a text, each pattern of targets, or each module of overrides
  std::string when_unset;          // what an optional key means when it is left out
  SettingValue usual;              // of a key that then follows the model: its value for most models
  std::string excludes;            // a key that cannot be set together with this one
  std::optional<Medium> only_for;  // unset: it applies to every model
  std::vector<TaskKind> tasks;     // empty: it applies to every task
  bool required = false;
  bool basic = false;
  bool may_change_on_resume = false;

  bool optional() const { return !when_unset.empty(); }
  bool applies_to(Medium medium) const { return only_for.value_or(medium) == medium; }
  bool applies_to(TaskKind task) const { return tasks.empty() || std::ranges::count(tasks, task) > 0; }
  bool applies_to(Medium medium, TaskKind task) const { return applies_to(medium) && applies_to(task); }
  bool applies_to(const FamilySpec* family) const;  // null: the family is not known
  bool follows_model() const { return !std::holds_alternative<Unset>(usual); }
  bool per_dataset() const { return table() == dataset_table; }
  std::string table() const;  // empty for a key at the top of the file
  std::string name() const;   // the key without its table

  // With the dataset's number in it, where it has one: "dataset.1.path".
  std::string numbered_key(std::size_t dataset) const;

  SettingValue read(const Settings& settings, std::size_t dataset = 0) const;
  SettingValue default_value() const;
  // To neither its default nor its usual value. A run's record holds the latter for a key that was left out.
  bool is_set(const Settings& settings, std::size_t dataset = 0) const;
};

// In the order of the project file, with the keys of one table together.
const std::vector<Setting>& schema();

// Null for an unknown key.
const Setting* find_setting(std::string_view key);

// Calls `visit` for each value that the settings hold: for a dataset key, once for each dataset.
void for_each_value(const Settings& settings,
                    const std::function<void(const Setting&, std::size_t dataset)>& visit);

// The schema's tables in order, starting with "" for the top of the file.
TextList setting_tables();

// "[train]" or "[[dataset]]"
std::string table_heading(const std::string& table);

// Markdown tables of every key, for docs/settings.md.
std::string settings_reference();

}  // namespace halftune
