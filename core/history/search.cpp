#include "history/search.h"

#include <algorithm>

#include "base/strings.h"
#include "project/schema.h"

namespace halftune {

bool matches_search(const StoredRun& run, std::string_view search) {
  if (trim(search).empty()) return true;
  std::string values = concat(run.note, "\n", name_of(run.status), "\n", run.project.file.string());
  std::string assignments;
  for_each_value(run.project.settings, [&](const Setting& setting, std::size_t dataset) {
    const SettingValue value = setting.read(run.project.settings, dataset);
    const auto* plain = std::get_if<std::string>(&value);
    const std::string text = plain != nullptr ? *plain : value_text(value);
    values += "\n" + text;
    assignments += "\n" + setting.numbered_key(dataset) + "=" + text;
  });
  values = ascii_lower(std::move(values));
  assignments = ascii_lower(std::move(assignments));
  return std::ranges::all_of(split(ascii_lower(std::string(search)), ' '), [&](const std::string& word) {
    const auto occurs_in = [&](const std::string& text) {
      return text.find(trim(word)) != std::string::npos;
    };
    // Every run has every key, so a plain word must not match one.
    return occurs_in(values) || (word.find('=') != std::string::npos && occurs_in(assignments));
  });
}

}  // namespace halftune
