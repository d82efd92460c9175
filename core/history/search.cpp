#include "history/search.h"

#include <algorithm>

#include "base/strings.h"
#include "project/schema.h"

namespace halftune {

bool matches_search(const StoredRun& run, std::string_view search) {
  if (trim(search).empty()) return true;
  std::string text = concat(run.note, "\n", name_of(run.status), "\n", run.project.file.string());
  for_each_value(run.project.settings, [&](const Setting& setting, std::size_t dataset) {
    const SettingValue value = setting.read(run.project.settings, dataset);
    const auto* plain = std::get_if<std::string>(&value);
    text += "\n" + setting.numbered_key(dataset) + "=" + (plain != nullptr ? *plain : value_text(value));
  });
  text = ascii_lower(std::move(text));
  return std::ranges::all_of(split(ascii_lower(std::string(search)), ' '), [&](const std::string& word) {
    return text.find(trim(word)) != std::string::npos;
  });
}

}  // namespace halftune
