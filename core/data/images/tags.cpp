#include "data/images/tags.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"
#include "text/unicode.h"

namespace halftune {
namespace {

// Trimmed last, since simplifying turns a no-break space into a plain one.
std::string tag_key(std::string_view tag) { return std::string(trim(simplify_text(tag))); }

}  // namespace

std::vector<std::string> tags_of(std::string_view caption) {
  std::vector<std::string> tags;
  for (const std::string& part : split(caption, ',')) {
    if (!trim(part).empty()) tags.emplace_back(trim(part));
  }
  return tags;
}

bool has_tag(std::string_view caption, std::string_view tag) {
  const std::string wanted = tag_key(tag);
  return std::ranges::any_of(tags_of(caption),
                             [&](const std::string& own) { return tag_key(own) == wanted; });
}

std::string with_tags(const std::string& caption, std::string_view tags) {
  std::string result = caption;
  for (const std::string& tag : tags_of(tags)) {
    if (has_tag(result, tag)) continue;
    result.erase(result.find_last_not_of(", ") + 1);
    result += (result.empty() ? "" : ", ") + tag;
  }
  return result;
}

std::string with_first_tags(const std::string& caption, std::string_view tags) {
  const std::string first = join(tags_of(tags), ", ");
  const std::string rest = without_tags(caption, tags);
  const std::string result = first + (first.empty() || rest.empty() ? "" : ", ") + rest;
  return tags_of(result) == tags_of(caption) ? caption : result;
}

std::string without_tags(const std::string& caption, std::string_view tags) {
  std::vector<std::string> kept = tags_of(caption);
  const auto removed = std::erase_if(kept, [&](const std::string& own) { return has_tag(tags, own); });
  return removed == 0 ? caption : join(kept, ", ");
}

std::string with_tag_replaced(const std::string& caption, std::string_view tag,
                              std::string_view replacement) {
  if (!has_tag(caption, tag)) return caption;
  std::string result;
  for (const std::string& own : tags_of(caption)) {
    result = with_tags(result, has_tag(own, tag) ? replacement : own);
  }
  return tags_of(result) == tags_of(caption) ? caption : result;
}

std::vector<TagCount> count_tags(const std::vector<std::string>& captions) {
  std::map<std::string, TagCount> by_key;
  for (const std::string& caption : captions) {
    std::set<std::string> seen;
    for (const std::string& tag : tags_of(caption)) {
      const auto [key, is_new] = seen.insert(tag_key(tag));
      if (is_new) ++by_key.try_emplace(*key, TagCount{tag}).first->second.captions;
    }
  }
  std::vector<TagCount> counts;
  counts.reserve(by_key.size());
  for (const auto& [key, count] : by_key) counts.push_back(count);
  std::ranges::stable_sort(counts, std::greater(), &TagCount::captions);
  return counts;
}

}  // namespace halftune
