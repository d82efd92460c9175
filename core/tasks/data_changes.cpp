#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"
#include "tasks/run_record.h"

namespace halftune {
namespace {

struct DataIndex {
  explicit DataIndex(const std::vector<DataEntry>& entries) {
    for (const DataEntry& entry : entries) {
      names.insert(entry.name);
      captions_by_content[entry.content].insert(entry.caption);
    }
  }

  std::set<std::string> names;
  std::map<std::string, std::set<std::string>> captions_by_content;
};

}  // namespace

std::string data_changes(const std::vector<DataEntry>& before, const std::vector<DataEntry>& after) {
  const DataIndex earlier(before);
  const DataIndex later(after);
  std::map<std::string, std::set<std::string>> names_by_change;
  for (const DataEntry& entry : after) {
    const auto same = earlier.captions_by_content.find(entry.content);
    if (same == earlier.captions_by_content.end()) {
      names_by_change[earlier.names.contains(entry.name) ? "edited" : "added"].insert(entry.name);
    } else if (!same->second.contains(entry.caption)) {
      names_by_change["new caption"].insert(entry.name);
    }
  }
  for (const DataEntry& entry : before) {
    if (later.captions_by_content.contains(entry.content) || later.names.contains(entry.name)) continue;
    names_by_change["removed"].insert(entry.name);
  }
  std::vector<std::string> parts;
  parts.reserve(names_by_change.size());
  for (const auto& [change, names] : names_by_change)
    parts.push_back(change + ": " + first_few({names.begin(), names.end()}));
  return join(parts, "; ");
}

bool shares_data(const std::vector<DataEntry>& one, const std::vector<DataEntry>& other) {
  const DataIndex index(one);
  return std::ranges::any_of(
      other, [&](const DataEntry& entry) { return index.captions_by_content.contains(entry.content); });
}

}  // namespace halftune
