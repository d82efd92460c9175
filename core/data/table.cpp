#include "data/table.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "data/images/captions.h"
#include "text/unicode.h"

namespace halftune {

std::string column_key(std::string_view name) {
  std::string key(trim(simplify_text(excerpt(trim(name)))));
  std::ranges::replace_if(key, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return key;
}

void refuse_missing_column(const std::string& place, const ColumnNames& wanted,
                           const std::vector<std::string>& present) {
  std::vector<std::string> shown;
  shown.reserve(present.size());
  for (const std::string& name : present) shown.push_back('"' + excerpt(name) + '"');
  throw InputError(place, ": has no column \"", wanted.front(), "\"",
                   shown.empty() ? "" : ", only " + first_few(shown),
                   ". Give it one of these names: ", join(wanted, ", "), ".");
}

std::string excerpt(std::string_view cell) {
  const std::size_t end = character_start(cell, 80);
  return tidy_caption(cell.substr(0, end)) + (end < cell.size() ? "..." : "");
}

}  // namespace halftune
