#include "families/family.h"
#include "project/schema.h"
#include "project/validation.h"

namespace halftune {
namespace {

std::string default_text(const Setting& setting) {
  if (setting.required) return "required";
  if (setting.optional()) return setting.when_unset;
  return "`" + value_text(setting.default_value()) + "`";
}

// The image models that heed it, unless all do.
std::string models_text(const Setting& setting) {
  TextList heeding;
  bool all_heed = true;
  bool just_flow = true;
  for (const FamilySpec& family : families()) {
    if (family.medium != Medium::images) continue;
    const bool heeds = setting.applies_to(&family);
    if (heeds) heeding.push_back(family.title);
    all_heed = all_heed && heeds;
    just_flow = just_flow && heeds == (family.flow != nullptr);
  }
  return all_heed ? name_of(Medium::images) : just_flow ? "flow models" : join(heeding, ", ");
}

std::string scope_text(const Setting& setting) {
  const std::string medium = !setting.only_for                  ? "both"
                             : setting.only_for == Medium::text ? "text"
                                                                : models_text(setting);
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
