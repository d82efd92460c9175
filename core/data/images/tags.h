#pragma once

#include <string>
#include <string_view>
#include <vector>

// A caption's tags are the parts between its commas. They match without regard to letter case.
namespace halftune {

std::vector<std::string> tags_of(std::string_view caption);
bool has_tag(std::string_view caption, std::string_view tag);

// Each returns the caption exactly as it was when there is nothing to do. `tags` may be several.
std::string with_tags(const std::string& caption, std::string_view tags);
// They go first, from wherever they were.
std::string with_first_tags(const std::string& caption, std::string_view tags);
std::string without_tags(const std::string& caption, std::string_view tags);
std::string with_tag_replaced(const std::string& caption, std::string_view tag, std::string_view replacement);

struct TagCount {
  std::string tag;
  int captions = 0;
  bool operator==(const TagCount&) const = default;
};

// The most frequent first.
std::vector<TagCount> count_tags(const std::vector<std::string>& captions);

}  // namespace halftune
