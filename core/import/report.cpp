#include "import/report.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/strings.h"
#include "base/text_encoding.h"
#include "base/utf8.h"
#include "project/project.h"
#include "project/value.h"

namespace halftune {
namespace {

std::string key_with_value(const ImportedKey& key) {
  if (key.reason == housekeeping) return key.name;
  return concat(key.name, " = ", shown_text(key.value, 60), key.is_default ? " (its default)" : "");
}

std::string comment_on(const Import& imported, Fate fate, const char* heading) {
  std::string lines;
  for (const KeyGroup& group : groups_of(imported, fate)) {
    if (group.reason != housekeeping) lines += concat("#   ", group.keys, ": ", group.reason, "\n");
  }
  return lines.empty() ? "" : concat("\n# ", heading, "\n", lines);
}

}  // namespace

std::vector<KeyGroup> groups_of(const Import& imported, Fate fate) {
  std::vector<KeyGroup> groups;
  std::map<std::string_view, std::size_t> by_reason;
  for (const ImportedKey& key : imported.keys) {
    if (key.fate != fate) continue;
    const auto [place, is_new] = by_reason.emplace(key.reason, groups.size());
    if (is_new) groups.push_back({.reason = key.reason});
    groups[place->second].keys += (is_new ? "" : ", ") + key_with_value(key);
  }
  std::ranges::stable_partition(groups, [](const KeyGroup& group) { return group.reason != housekeeping; });
  return groups;
}

std::string import_summary(const Import& imported) {
  constexpr std::array titles = {"a kohya GUI preset",          "an sd-scripts training file",
                                 "an sd-scripts dataset file",  "a OneTrainer config",
                                 "a LoRA's metadata",           "a musubi-tuner training file",
                                 "a musubi-tuner dataset file", "an ai-toolkit job"};
  constexpr std::array purposes = {"", " for a ControlNet", " for an embedding", " for a full fine-tune"};
  const auto count = [&](Fate fate) { return std::ranges::count(imported.keys, fate, &ImportedKey::fate); };
  return concat(titles.at(static_cast<std::size_t>(imported.kind)),
                purposes.at(static_cast<std::size_t>(imported.settings.task)), ": ", count(Fate::carried),
                " carried over, ", count(Fate::approximated), " approximated, ", count(Fate::not_carried),
                " not carried over, ", count(Fate::no_effect), " without effect");
}

std::string missing_text(const MissingPath& path) {
  return concat(path.setting, ": ",
                path.named.empty() ? "none is named" : shown_text(path.named) + " was not found");
}

std::string shown_text(std::string_view text, std::size_t longest) {
  std::string shown = printable_text(text);
  std::ranges::replace_if(shown, is_control, ' ');
  return shown.size() <= longest ? shown : shown.substr(0, character_start(shown, longest)) + "...";
}

std::string imported_project_text(const Import& imported, const fs::path& folder) {
  std::string text = concat("# Imported from ", shown_text(imported.config.filename().string()), ".\n");
  for (const MissingPath& path : imported.missing) text += concat("# FILL IN ", missing_text(path), ".\n");
  return concat(text, "\n", project_text(imported.settings, folder),
                comment_on(imported, Fate::approximated, "Approximated by the import:"),
                comment_on(imported, Fate::not_carried, "Not carried over by the import:"));
}

}  // namespace halftune
