#include "text/clip_tokenizer.h"

#include <algorithm>
#include <array>

#include "text/clip_merges.h"
#include "text/regex.h"
#include "text/unicode.h"

namespace halftune {
namespace {

struct ClipMarker {
  std::string_view text;
  std::int64_t id;
};
constexpr std::array clip_markers = {ClipMarker{"<|startoftext|>", ClipTokenizer::begin_id},
                                     ClipMarker{"<|endoftext|>", ClipTokenizer::end_id}};

}  // namespace

struct ClipTokenizer::Rules {
  ClipMerges merges;
  // For simplified text, whose only white space is " ".
  Regex word{R"('s|'t|'re|'ve|'m|'ll|'d|\p{L}++|\p{N}|[^ \p{L}\p{N}]++)"};

  void append_ids(std::string_view text, std::vector<std::int64_t>& ids) const {
    for (const TextSpan span : word.matches(text)) merges.append_ids(span.in(text), ids);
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
    for (const ClipMarker& special : clip_markers) {
      if (!text.substr(at).starts_with(special.text)) continue;
      rules_->append_ids(text.substr(plain_start, at - plain_start), ids);
      ids.push_back(special.id);
      plain_start = at + special.text.size();
    }
  }
  rules_->append_ids(text.substr(plain_start), ids);
  return ids;
}

}  // namespace halftune
