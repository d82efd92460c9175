#include "project/toml_items.h"

#include <algorithm>

#include "base/strings.h"

namespace halftune {
namespace {

std::string without_comment_lines(const std::string& lead) {
  return lead.starts_with('\n') ? lead.substr(lead.rfind('\n')) : lead;
}

}  // namespace

TomlItems::TomlItems(std::string_view text, const TomlLayout& layout, std::size_t container) {
  const TomlEntry& whole = layout.entries.at(container);
  length_ = whole.end - whole.value;
  on_one_line_ = text.find('\n', whole.value) >= whole.end;
  opening_ = concat(text[whole.value], line_remainder(text, whole.value + 1));
  std::size_t at = whole.value + opening_.size();
  for (const TomlEntry& entry : layout.entries) {
    if (entry.container != container) continue;
    Item item{.lead = std::string(text.substr(at, entry.begin - at)),
              .spelling = std::string(text.substr(entry.begin, entry.end - entry.begin))};
    const std::size_t next = next_token(text, entry.end);
    final_comma_ = text[next] == ',';
    if (final_comma_) item.before_comma = text.substr(entry.end, next - entry.end);
    at = final_comma_ ? next + 1 : entry.end;
    item.remainder = line_remainder(text, at);
    at += item.remainder.size();

    if (items_.empty()) first_lead_ = without_comment_lines(item.lead);
    if (item.lead.starts_with('\n') || (items_.size() == 1 && !usual_lead_.starts_with('\n'))) {
      usual_lead_ = without_comment_lines(item.lead);
    }
    items_.push_back(std::move(item));
  }
  closing_ = text.substr(at, whole.end - at);
}

TextList TomlItems::spellings() const {
  TextList result;
  for (const Item& item : items_) result.push_back(item.spelling);
  return result;
}

// A comment on a line of its own may head several items, or be one that was switched off.
void TomlItems::pass_on_comments_of_removed(const Origins& origins) {
  std::vector<bool> kept(items_.size());
  for (const auto& origin : origins) {
    if (origin) kept.at(*origin) = true;
  }
  for (std::size_t index = 0; index < items_.size(); ++index) {
    const std::string& lead = items_[index].lead;
    if (kept[index] || lead.find('#') == std::string::npos) continue;
    std::string& heir = index + 1 < items_.size() ? items_[index + 1].lead : closing_;
    heir.replace(0, heir.starts_with('\n') ? 0 : heir.find_first_not_of(" \t"),
                 heir.starts_with('\n') ? lead.substr(0, lead.rfind('\n')) : lead);
  }
}

void TomlItems::choose_shape(const TextList& spellings) {
  if (opening_.starts_with('{')) {
    if (items_.empty()) first_lead_ = " ";
    if (items_.empty() || spellings.empty()) closing_ = spellings.empty() ? "}" : " }";
    return;
  }
  const bool outgrows_line = on_one_line_ && length_ <= longest_list_on_a_line &&
                             join(spellings, ", ").size() > longest_list_on_a_line;
  if (!outgrows_line && (on_one_line_ || !items_.empty())) return;
  first_lead_ = usual_lead_ = "\n  ";
  for (Item& item : items_) item.lead = usual_lead_;
  if (outgrows_line) closing_ = "\n]";
  final_comma_ = true;
}

std::string TomlItems::lead_of(const Origins& origins, std::size_t index) const {
  if (const auto& origin = origins[index]) {
    const bool follows_the_same =
        index == 0 ? *origin == 0 : *origin > 0 && origins[index - 1] == *origin - 1;
    if (follows_the_same || items_[*origin].lead.starts_with('\n')) return items_[*origin].lead;
  }
  return index == 0 ? first_lead_ : usual_lead_;
}

std::string TomlItems::rewritten(const TextList& spellings, const Origins& origins) && {
  pass_on_comments_of_removed(origins);
  choose_shape(spellings);
  std::string text = opening_;
  bool in_comment = opening_.find('#') != std::string::npos;
  const auto append = [&](const std::string& piece) {
    text += (in_comment && !piece.starts_with('\n') ? "\n" : "") + piece;
  };
  const Item fresh;
  for (std::size_t index = 0; index < spellings.size(); ++index) {
    const Item& item = origins[index] ? items_[*origins[index]] : fresh;
    const bool comma = final_comma_ || index + 1 < spellings.size();
    append(concat(lead_of(origins, index), spellings[index], item.before_comma, comma ? "," : "",
                  item.remainder));
    in_comment = item.remainder.find('#') != std::string::npos;
  }
  append(closing_);
  return text;
}

}  // namespace halftune
