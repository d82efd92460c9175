#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/aligned_text.h"

namespace halftune {

// A vocabulary and its merges as a file lists them. There may be 500,000, so they share one buffer.
struct BpeLists {
  struct Token {
    TextSpan spelling;
    std::uint64_t id = 0;
  };
  struct Merge {
    TextSpan joined;
    std::size_t left_size = 0;
  };

  std::string text;
  std::vector<Token> tokens;
  std::vector<Merge> merges;

  void add_token(std::string_view spelling, std::uint64_t id) {
    tokens.push_back({{text.size(), text.size() + spelling.size()}, id});
    text += spelling;
  }

  void add_merge(std::string_view left, std::string_view right) {
    merges.push_back({{text.size(), text.size() + left.size() + right.size()}, left.size()});
    text.append(left).append(right);
  }
};

}  // namespace halftune
