#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace halftune {

struct TextSpan {
  std::size_t begin = 0;
  std::size_t end = 0;
  std::size_t size() const { return end - begin; }
  std::string_view in(std::string_view text) const { return text.substr(begin, size()); }
};

// Valid UTF-8 that remembers where it came from, however it is rewritten.
struct AlignedText {
  std::string text;
  std::vector<std::size_t> ends;  // For each byte, where its character ends in the original.

  TextSpan whole() const { return {0, text.size()}; }

  void append(std::string_view more, std::size_t original_end) {
    text += more;
    for (std::size_t count = more.size(); count > 0; --count) ends.push_back(original_end);
  }

  void append(const AlignedText& other, TextSpan span) {
    text += span.in(other.text);
    ends.insert(ends.end(), other.ends.data() + span.begin, other.ends.data() + span.end);
  }

  AlignedText part(TextSpan span) const {
    AlignedText copy;
    copy.append(*this, span);
    return copy;
  }
};

}  // namespace halftune
