#include <algorithm>

#include "tasks/images/examples.h"
#include "text/unicode.h"

namespace halftune {
namespace {

bool parts_a_word(std::string_view text, std::size_t at) {
  const auto is_letter = [](unsigned char byte) {
    return byte < 0x80 && (std::isalnum(byte) != 0 || byte == '_');
  };
  return at > 0 && at < text.size() && is_letter(text[at - 1]) && is_letter(text[at]);
}

}  // namespace

TokenIds CaptionTokenizer::encode(std::string_view text) const {
  if (word_.vectors == 0) return model_->tokenize(text);
  const std::string whole = simplify_text(text);
  const std::string token = simplify_text(word_.token);
  TokenIds ids;
  std::size_t done = 0;
  const auto encode_up_to = [&](std::size_t end) {
    std::ranges::copy(model_->tokenize(whole.substr(done, end - done)), std::back_inserter(ids));
  };
  for (std::size_t at = whole.find(token); at != std::string::npos;
       at = whole.find(token, std::max(at + 1, done))) {
    if (parts_a_word(whole, at) || parts_a_word(whole, at + token.size())) continue;
    encode_up_to(at);
    for (std::int64_t vector = 0; vector < word_.vectors; ++vector) ids.push_back(first_added_id + vector);
    done = at + token.size();
  }
  encode_up_to(whole.size());
  return ids;
}

bool CaptionTokenizer::mentions_word(std::string_view text) const {
  return std::ranges::count(encode(text), first_added_id) > 0;
}

}  // namespace halftune
