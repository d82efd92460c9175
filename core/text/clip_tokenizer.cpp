#include "text/clip_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/clip_merges.h"
#include "text/unicode.h"

namespace halftune {
namespace {

using Pattern = std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>;
using Match = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

struct SpecialToken {
  std::string_view text;
  std::int64_t id;
};
constexpr std::array special_tokens = {SpecialToken{"<|startoftext|>", ClipTokenizer::begin_id},
                                       SpecialToken{"<|endoftext|>", ClipTokenizer::end_id}};

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

// For simplified text, whose only white space is " ".
Pattern compile_word_pattern() {
  constexpr std::string_view source = R"('s|'t|'re|'ve|'m|'ll|'d|\p{L}++|\p{N}|[^ \p{L}\p{N}]++)";
  int error = 0;
  PCRE2_SIZE offset = 0;
  Pattern pattern(pcre2_compile(units_of(source), source.size(), PCRE2_UTF, &error, &offset, nullptr),
                  pcre2_code_free);
  if (!pattern) throw RunError("PCRE2 failed with error ", error, ". Install a build that supports Unicode.");
  return pattern;
}

}  // namespace

struct ClipTokenizer::Rules {
  ClipMerges merges;
  Pattern word = compile_word_pattern();

  void append_ids(std::string_view text, std::vector<std::int64_t>& ids) const {
    const Match match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!match) throw std::bad_alloc();
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    // The text is simplified, so valid, and checking all of it again for each word would be quadratic.
    for (PCRE2_SIZE at = 0; pcre2_match(word.get(), units_of(text), text.size(), at, PCRE2_NO_UTF_CHECK,
                                        match.get(), nullptr) > 0;
         at = bounds[1]) {
      merges.append_ids(text.substr(bounds[0], bounds[1] - bounds[0]), ids);
    }
  }
};

ClipTokenizer::ClipTokenizer(const fs::path& merges)
    : rules_(std::make_shared<const Rules>(Rules{ClipMerges(merges)})) {}

std::vector<std::int64_t> ClipTokenizer::encode(std::string_view text) const {
  const std::string simplified = simplify_text(text);
  text = simplified;
  std::vector<std::int64_t> ids;
  std::size_t plain_start = 0;
  for (auto at = text.find("<|"); at != std::string_view::npos; at = text.find("<|", at + 1)) {
    for (const SpecialToken& special : special_tokens) {
      if (!text.substr(at).starts_with(special.text)) continue;
      rules_->append_ids(text.substr(plain_start, at - plain_start), ids);
      ids.push_back(special.id);
      plain_start = at + special.text.size();
    }
  }
  rules_->append_ids(text.substr(plain_start), ids);
  return ids;
}

std::vector<std::vector<std::int64_t>> clip_pieces(const std::vector<std::int64_t>& ids,
                                                   std::int64_t pad_id) {
  std::vector<std::vector<std::int64_t>> pieces;
  for (auto next = ids.begin(); next != ids.end() || pieces.empty();) {
    const auto end = next + std::min<std::int64_t>(ids.end() - next, ClipTokenizer::piece_length - 2);
    auto& piece = pieces.emplace_back(ClipTokenizer::piece_length, pad_id);
    piece.front() = ClipTokenizer::begin_id;
    *std::copy(next, end, piece.begin() + 1) = ClipTokenizer::end_id;
    next = end;
  }
  return pieces;
}

}  // namespace halftune
