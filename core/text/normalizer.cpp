#include "text/character_map.h"
#include "text/tokenizer_parts.h"
#include "text/tokenizer_steps.h"
#include "text/unicode.h"

namespace halftune {
namespace {

AlignedText with_prefix(const AlignedText& text, std::string_view prefix) {
  AlignedText longer;
  longer.append(prefix, text.ends.front());
  longer.append(text, text.whole());
  return longer;
}

AlignedText with_matches_replaced(const AlignedText& text, const Regex& pattern, std::string_view content) {
  AlignedText replaced;
  std::size_t copied = 0;
  for (const TextSpan match : pattern.matches(text.text)) {
    replaced.append(text, {copied, match.begin});
    replaced.append(content, match.end > 0 ? text.ends[match.end - 1] : 0);
    copied = match.end;
  }
  replaced.append(text, {copied, text.text.size()});
  return replaced;
}

}  // namespace

Normalizer::Normalizer(const nlohmann::json& part) {
  for (const nlohmann::json* step : steps_of(part, "normalizers")) {
    const std::string type = type_of_part(*step);
    if (type == "NFC") {
      steps_.emplace_back(in_nfc);
    } else if (type == "Precompiled") {
      steps_.emplace_back(CharacterMap(step->at("precompiled_charsmap").get<std::string>()));
    } else if (type == "Prepend") {
      steps_.emplace_back([prefix = step->at("prepend").get<std::string>()](const AlignedText& text) {
        return with_prefix(text, prefix);
      });
    } else if (type == "Replace") {
      steps_.emplace_back([pattern = pattern_of_part(*step),
                           content = step->at("content").get<std::string>()](const AlignedText& text) {
        return with_matches_replaced(text, pattern, content);
      });
    } else {
      throw UnsupportedPart("normalizer", type);
    }
  }
}

AlignedText Normalizer::normalized(AlignedText text) const {
  for (const auto& step : steps_) {
    if (!text.text.empty()) text = step(text);
  }
  return text;
}

}  // namespace halftune
