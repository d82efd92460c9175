#include <algorithm>
#include <numeric>

#include "project/assignment.h"
#include "project/other_names.h"
#include "project/schema.h"

namespace halftune {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

// Empty when the names are too far apart. Other trainers' names, such as max_train_steps, often contain ours.
std::optional<std::size_t> remoteness(const std::string& written, const std::string& known) {
  constexpr std::size_t most_slips = 2;
  const std::string name = ascii_lower(written);
  const std::size_t slips = edit_distance(name, known);
  if (slips <= most_slips && 2 * slips <= name.size() && slips < known.size()) return slips;
  const bool contained = name.find(known) != std::string::npos || known.find(name) != std::string::npos;
  if (contained && name.size() > most_slips) return most_slips + 1;
  return std::nullopt;
}

const Setting* nearest_setting(const std::string& table, const std::string& name) {
  const std::string spelling = replace_all(ascii_lower(name), "-", "_");
  const Setting* nearest = nullptr;
  std::pair<std::size_t, std::size_t> least;
  for (const Setting& setting : schema()) {
    const bool is_other_name = std::ranges::count(other_names(setting), spelling) > 0;
    const auto distance = remoteness(name, setting.name());
    if (!distance && !is_other_name) continue;
    // Another trainer's name comes after our own, and before any slip.
    const std::pair score(is_other_name ? 1 : 2 * distance.value_or(0),
                          edit_distance(table, setting.table()));
    if (nearest != nullptr && score >= least) continue;
    nearest = &setting;
    least = score;
  }
  return nearest;
}

std::string place_of(const std::string& table) {
  return table.empty() ? "at the top of the file" : "under " + table_heading(table);
}

std::string all_tables() {
  TextList headings;
  for (const std::string& table : setting_tables()) {
    if (!table.empty()) headings.push_back(table_heading(table));
  }
  return "The tables are " + join(headings, ", ") + ".";
}

}  // namespace

InputError unknown_key(const std::string& table, const std::string& name) {
  const std::string cause = concat(table, table.empty() ? "" : ".", name, " is not a setting. ");
  if (const Setting* nearest = nearest_setting(table, name)) {
    const std::string place = nearest->table() == table ? "" : ", " + place_of(nearest->table());
    return InputError(cause, "Did you mean ", nearest->key, place, "?");
  }
  TextList names;
  for (const Setting& setting : schema()) {
    if (setting.table() == table) names.push_back(setting.name());
  }
  if (names.empty()) return unknown_table(table);
  return InputError(cause, "The keys ", place_of(table), " are ", join(names, ", "), ".",
                    table.empty() ? " " + all_tables() : "");
}

InputError unknown_table(const std::string& table) {
  std::string remedy = all_tables();
  std::optional<std::size_t> least;
  for (const std::string& known : setting_tables()) {
    const auto distance = known.empty() ? std::nullopt : remoteness(table, known);
    if (!distance || (least && *least <= *distance)) continue;
    remedy = "Did you mean " + table_heading(known) + "?";
    least = distance;
  }
  return InputError("[", table, "] is not a table of settings. ", remedy);
}

}  // namespace halftune
