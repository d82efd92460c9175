#include "project/toml_editor.h"

#include <algorithm>
#include <numeric>

#include "base/strings.h"
#include "base/utf8.h"
#include "project/toml_items.h"

namespace halftune {
namespace {

bool lies_in(const TomlPath& path, const TomlPath& table) {
  return path.size() >= table.size() && std::equal(table.begin(), table.end(), path.begin());
}

TomlPath first_parts(TomlPath path, std::size_t count) {
  path.resize(count);
  return path;
}

std::string dotted_key(const TomlPath& path, std::size_t from) {
  TextList parts;
  for (std::size_t part = from; part < path.size(); ++part) parts.push_back(key_text(path[part]));
  return join(parts, ".");
}

Origins same_places(std::size_t count) {
  Origins origins(count);
  std::iota(origins.begin(), origins.end(), std::size_t{0});
  return origins;
}

}  // namespace

TomlEditor::TomlEditor(std::string text) : text_(std::move(text)), final_line_end_(text_.ends_with('\n')) {
  if (!final_line_end_) text_ += '\n';
  layout_ = layout_of(text_);
}

std::string TomlEditor::text() const { return text_.substr(0, text_.size() - (final_line_end_ ? 0 : 1)); }

std::optional<std::size_t> TomlEditor::find_entry(const TomlPath& path) const {
  const auto found = std::ranges::find(layout_.entries, path, &TomlEntry::path);
  if (found == layout_.entries.end()) return std::nullopt;
  return found - layout_.entries.begin();
}

std::optional<std::size_t> TomlEditor::find_section(const TomlPath& path) const {
  const auto found = std::ranges::find(layout_.sections, path, &TomlSection::path);
  if (found == layout_.sections.end()) return std::nullopt;
  return found - layout_.sections.begin();
}

bool TomlEditor::holds_array(const TomlPath& path) const {
  if (const auto entry = find_entry(path)) return opens_with(layout_.entries[*entry], '[');
  TomlPath first = path;
  first.emplace_back("0");
  return find_section(first).has_value();
}

bool TomlEditor::holds_table(const TomlPath& path) const {
  if (const auto entry = find_entry(path)) return opens_with(layout_.entries[*entry], '{');
  const auto inside = [&](const auto& part) { return lies_in(part.path, path); };
  return !holds_array(path) &&
         (std::ranges::any_of(layout_.entries, inside) || std::ranges::any_of(layout_.sections, inside));
}

std::vector<TomlPath> TomlEditor::values_under(const TomlPath& table) const {
  std::vector<TomlPath> paths;
  for (const TomlEntry& entry : layout_.entries) {
    if (lies_in(entry.path, table) && !opens_with(entry, '{') && !opens_with(entry, '['))
      paths.push_back(entry.path);
  }
  return paths;
}

std::size_t TomlEditor::line_begin(std::size_t at) const {
  return at == 0 ? 0 : text_.rfind('\n', at - 1) + 1;
}

bool TomlEditor::is_blank_line(std::size_t begin) const {
  return begin >= text_.size() || text_[text_.find_first_not_of(" \t", begin)] == '\n';
}

bool TomlEditor::is_comment_line(std::size_t begin, std::optional<std::size_t> container) const {
  if (is_blank_line(begin) || text_[text_.find_first_not_of(" \t", begin)] != '#') return false;
  return std::ranges::none_of(layout_.entries, [&](const TomlEntry& entry) {
    return entry.container == container && entry.begin < begin && begin < entry.end;
  });
}

// Those between the items of an array, which must outlive it.
std::string TomlEditor::comment_lines_in(std::size_t entry) const {
  std::string comments;
  for (auto line = next_line(layout_.entries[entry].value); line < layout_.entries[entry].end;
       line = next_line(line)) {
    if (opens_with(layout_.entries[entry], '[') && is_comment_line(line, entry)) {
      comments += concat(trim(slice({line, next_line(line)})), "\n");
    }
  }
  return comments;
}

// A section's lines, with the comments that touch it and nothing else.
TomlEditor::Span TomlEditor::block_of(std::size_t section) const {
  Span block{line_begin(layout_.sections[section].begin), next_line(layout_.sections[section].begin)};
  for (const TomlEntry& entry : layout_.entries) {
    if (entry.section == section && !entry.container) block.end = next_line(entry.end);
  }
  Span wider = block;
  while (wider.begin > 0 && is_comment_line(line_begin(wider.begin - 1)))
    wider.begin = line_begin(wider.begin - 1);
  while (is_comment_line(wider.end)) wider.end = next_line(wider.end);
  if (wider.begin > 0 && is_blank_line(line_begin(wider.begin - 1))) block.begin = wider.begin;
  if (is_blank_line(wider.end)) block.end = wider.end;
  return block;
}

void TomlEditor::replace(Span span, const std::string& text) {
  text_.replace(span.begin, span.end - span.begin, text);
  layout_ = layout_of(text_);
}

// A comment that was moved out to a column stays in it.
void TomlEditor::replace_before_comment(Span span, const std::string& text) {
  constexpr std::ptrdiff_t least_gap = 2;
  const std::string earlier = slice(span);
  const std::size_t next = text_.find_first_not_of(' ', span.end);
  const auto gap = static_cast<std::ptrdiff_t>(next - span.end);
  if (text_[next] != '#' || gap <= least_gap || (earlier + text).find('\n') != std::string::npos) {
    replace(span, text);
    return;
  }
  const std::ptrdiff_t new_gap = std::max(least_gap, gap + character_count(earlier) - character_count(text));
  replace({span.begin, next}, text + std::string(static_cast<std::size_t>(new_gap), ' '));
}

void TomlEditor::append_heading(const std::string& heading) {
  replace({text_.size(), text_.size()}, concat(text_.ends_with("\n\n") ? "" : "\n", heading, "\n"));
}

void TomlEditor::set(const TomlPath& path, const std::string& value, const std::string& placeholder) {
  if (const auto entry = find_entry(path)) {
    const std::string comments = comment_lines_in(*entry);
    replace_before_comment({layout_.entries[*entry].value, layout_.entries[*entry].end}, value);
    std::size_t outermost = *entry;
    while (const auto container = layout_.entries[outermost].container) outermost = *container;
    const std::size_t above = line_begin(layout_.entries[outermost].begin);
    replace({above, above}, comments);
  } else if (!add_inside_braces(path, value)) {
    add_line(path, value, placeholder);
  }
}

bool TomlEditor::add_inside_braces(const TomlPath& path, const std::string& value) {
  for (std::size_t depth = path.size() - 1; depth > 0; --depth) {
    const auto table = find_entry(first_parts(path, depth));
    if (!table) continue;
    TextList spellings(TomlItems(text_, layout_, *table).spellings().size());
    Origins origins = same_places(spellings.size());
    spellings.push_back(dotted_key(path, depth) + " = " + value);
    origins.emplace_back();
    set_items(first_parts(path, depth), spellings, origins);
    return true;
  }
  return false;
}

bool TomlEditor::replace_placeholder(std::size_t section, const std::string& key,
                                     const std::string& placeholder, const std::string& value) {
  const std::string sought = concat("# ", key, " = ", placeholder);
  const TomlSection& within = layout_.sections[section];
  for (auto at = text_.find(sought, within.begin); at < within.end; at = text_.find(sought, at + 1)) {
    const std::size_t end = at + sought.size();
    const bool fills_line = text_.find_first_not_of(" \t", line_begin(at)) == at &&
                            text_[end + line_remainder(text_, end).size()] == '\n';
    if (!fills_line || !is_comment_line(line_begin(at))) continue;
    replace_before_comment({at, end}, concat(key, " = ", value));
    return true;
  }
  return false;
}

void TomlEditor::add_line(const TomlPath& path, const std::string& value, const std::string& placeholder) {
  std::size_t depth = path.size() - 1;
  while (!find_section(first_parts(path, depth))) --depth;
  const std::size_t section = *find_section(first_parts(path, depth));

  // The last key of the same table. Failing that, the last that shares a part of a dotted key.
  const TomlEntry* neighbour = nullptr;
  const std::size_t fewest_shared = std::min(depth + 1, path.size() - 1);
  for (std::size_t shared = path.size(); neighbour == nullptr && shared-- > fewest_shared;) {
    const TomlPath table = first_parts(path, shared);
    for (const TomlEntry& entry : layout_.entries) {
      if (entry.section == section && !entry.container && lies_in(entry.path, table)) neighbour = &entry;
    }
  }
  if (neighbour == nullptr && depth + 1 < path.size()) {
    append_heading("[" + dotted_key(first_parts(path, path.size() - 1), 0) + "]");
    add_line(path, value, placeholder);
    return;
  }

  const std::string key = dotted_key(path, depth);
  if (!placeholder.empty() && replace_placeholder(section, key, placeholder, value)) return;
  std::size_t at = section == 0 ? 0 : next_line(layout_.sections[section].begin);
  std::string indent;
  if (neighbour != nullptr) {
    at = next_line(neighbour->end);
    indent = slice({line_begin(neighbour->begin), neighbour->begin});
  }
  replace({at, at}, concat(indent, key, " = ", value, "\n"));
}

void TomlEditor::erase_entry(std::size_t index) {
  const TomlEntry& entry = layout_.entries[index];
  if (!entry.container) {
    replace({line_begin(entry.begin), next_line(entry.end)}, "");
    return;
  }
  Origins others;
  std::size_t place = 0;
  for (const TomlEntry& sibling : layout_.entries) {
    if (sibling.container != entry.container) continue;
    if (&sibling != &entry) others.emplace_back(place);
    ++place;
  }
  set_items(TomlPath(layout_.entries[*entry.container].path), TextList(others.size()), others);
}

void TomlEditor::erase(const TomlPath& path) {
  const auto first_inside = [&](const auto& parts) {
    const auto found =
        std::ranges::find_if(parts, [&](const auto& part) { return lies_in(part.path, path); });
    return static_cast<std::size_t>(found - parts.begin());
  };
  while (first_inside(layout_.entries) < layout_.entries.size()) erase_entry(first_inside(layout_.entries));
  while (first_inside(layout_.sections) < layout_.sections.size()) {
    const std::size_t heading = layout_.sections[first_inside(layout_.sections)].begin;
    replace({line_begin(heading), next_line(heading)}, "");
  }
}

void TomlEditor::add_comment(const TomlPath& path, const std::string& comment) {
  const TomlEntry& entry = layout_.entries[find_entry(path).value()];
  if (!entry.container) replace({entry.end, entry.end}, comment);
}

void TomlEditor::move(const TomlPath& from, const TomlPath& to) {
  const TomlEntry entry = layout_.entries[find_entry(from).value()];
  const std::string comment(line_remainder(text_, entry.end));
  set(to, slice({entry.value, entry.end}));
  add_comment(to, comment);
  erase(from);
}

void TomlEditor::set_items(const TomlPath& array, TextList spellings, const Origins& origins) {
  const std::size_t index = find_entry(array).value();
  TomlItems items(text_, layout_, index);
  const TextList earlier = items.spellings();
  for (std::size_t item = 0; item < spellings.size(); ++item) {
    if (spellings[item].empty()) spellings[item] = earlier.at(origins.at(item).value());
  }
  replace_before_comment({layout_.entries[index].value, layout_.entries[index].end},
                         std::move(items).rewritten(spellings, origins));
}

void TomlEditor::make_repeatable(const std::string& table) {
  if (const auto entry = find_entry({table})) {
    set({table}, "[" + slice({layout_.entries[*entry].value, layout_.entries[*entry].end}) + "]");
  } else if (const auto section = find_section({table})) {
    const Span heading{layout_.sections[*section].begin, layout_.sections[*section].heading_end};
    replace_before_comment(heading, "[" + slice(heading) + "]");
  } else {
    // Dotted keys cannot repeat, so they go under a heading.
    std::string block = "[[" + key_text(table) + "]]";
    for (const TomlEntry& member : layout_.entries) {
      if (member.container || member.path.front() != table) continue;
      block +=
          concat("\n", dotted_key(member.path, 1), " = ", slice({member.value, next_line(member.end) - 1}));
    }
    erase({table});
    append_heading(block);
  }
}

void TomlEditor::arrange_tables(const std::string& array, const Origins& origins) {
  if (find_entry({array})) {
    TextList spellings;
    for (const auto& origin : origins) spellings.emplace_back(origin ? "" : "{}");
    set_items({array}, spellings, origins);
    return;
  }

  // Other tables may lie between these, so those that stay share out the places that they had.
  std::vector<Span> places;
  while (const auto section = find_section({array, std::to_string(places.size())})) {
    places.push_back(block_of(*section));
  }
  std::vector<std::size_t> kept;
  for (const auto& origin : origins) {
    if (origin) kept.push_back(*origin);
  }
  std::ranges::sort(kept);
  std::vector<TextList> blocks(places.size());
  std::size_t filled = 0;
  for (const auto& origin : origins) {
    if (origin) ++filled;
    blocks[kept.at(filled == 0 ? 0 : filled - 1)].push_back(origin ? slice(places[*origin])
                                                                   : "[[" + key_text(array) + "]]\n");
  }
  for (std::size_t index = places.size(); index-- > 0;) {
    Span place = places[index];
    // A removed table takes one of the blank lines around it along.
    if (blocks[index].empty() && place.begin > 0 && is_blank_line(line_begin(place.begin - 1)) &&
        is_blank_line(place.end)) {
      place.begin = line_begin(place.begin - 1);
    }
    replace(place, join(blocks[index], "\n"));
  }
}

}  // namespace halftune
