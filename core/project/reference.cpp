#include "project/schema.h"
#include "project/validation.h"

namespace halftune {
namespace {

std::string default_text(const Setting& setting) {
  if (setting.required) return "required";
  if (setting.optional()) return setting.when_unset;
  return "`" + value_text(setting.default_value()) + "`";
}

std::string scope_text(const Setting& setting) {
  const std::string medium = setting.only_for ? name_of(*setting.only_for) : "both";
  TextList tasks(setting.tasks.size());
  std::ranges::transform(setting.tasks, tasks.begin(), name_of<TaskKind>);
  return tasks.empty() ? medium : concat(medium, ": ", join(tasks, ", "));
}

std::string row_for(const Setting& setting) {
  const TextList cells = {
      "`" + setting.key + "`",  default_text(setting),
      accepted_values(setting), setting.details.empty() ? setting.help : setting.help + " " + setting.details,
      scope_text(setting),      setting.may_change_on_resume ? "yes" : "no"};
  return "| " + replace_all(join(cells, " | "), "*", "\\*") + " |\n";
}

}  // namespace

std::string settings_reference() {
  TextList sections;
  for (const std::string& table : setting_tables()) {
    std::string text = concat(
        "### ", table.empty() ? "Top of the file" : "`" + table_heading(table) + "`", "\n\n",
        "| Key | Default | Values | Meaning | For | May change on resume |\n|---|---|---|---|---|---|\n");
    for (const Setting& setting : schema()) {
      if (setting.table() == table) text += row_for(setting);
    }
    sections.push_back(text);
  }
  return join(sections, "\n");
}

}  // namespace halftune
