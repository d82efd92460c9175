#include "project/assignment.h"
#include "project/project.h"
#include "project/validation.h"

namespace halftune {
namespace {

constexpr std::size_t comment_column = 31;

constexpr std::string_view introduction =
    "# A Halftune project. Paths are relative to this file.\n"
    "# A key behind a # is at its default: remove the # to change it.\n\n";

std::string comment_for(const Setting& setting) {
  std::string comment = "# " + setting.help;
  const SettingValue usual = setting.default_value();
  if (setting.optional()) {
    const bool automatic = std::holds_alternative<Unset>(usual) && setting.field.kind != SettingKind::path;
    comment += concat(automatic ? " auto: " : " Empty: ", setting.when_unset, ".");
  }
  TextList choices = setting.field.choices;
  if (setting.field.kind == SettingKind::targets) choices.emplace_back("a list of patterns");
  if (choices.size() > 1 && setting.field.kind != SettingKind::overrides) {
    comment += " " + join(choices, " | ");
  }
  return comment;
}

std::string key_lines(const Setting& setting, const SettingValue& value, const fs::path& folder) {
  const bool commented_out = !setting.basic && value == setting.default_value();
  std::string line =
      concat(commented_out ? "# " : "", setting.name(), " = ", written_value(setting, value, folder));
  if (line.size() >= comment_column) return comment_for(setting) + "\n" + line + "\n";
  line.resize(comment_column, ' ');
  return line + comment_for(setting) + "\n";
}

}  // namespace

std::string project_text(const Settings& settings, const fs::path& folder, Medium medium,
                         const FamilySpec* family) {
  validate(settings);
  std::string text(introduction);
  for (const std::string& table : setting_tables()) {
    const std::size_t count = table == dataset_table ? settings.datasets.size() : 1;
    for (std::size_t dataset = 0; dataset < count; ++dataset) {
      std::string lines;
      for (const Setting& setting : schema()) {
        if (setting.table() != table) continue;
        const SettingValue value = setting.read(settings, dataset);
        if ((setting.applies_to(medium, settings.task) && setting.applies_to(family)) ||
            value != setting.default_value())
          lines += key_lines(setting, value, folder);
      }
      if (!table.empty() && !lines.empty()) text += "\n" + table_heading(table) + "\n";
      text += lines;
    }
  }
  return text;
}

}  // namespace halftune
