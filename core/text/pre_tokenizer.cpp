#include <map>
#include <utility>

#include "text/tokenizer_parts.h"
#include "text/tokenizer_steps.h"
#include "text/vocabulary.h"

namespace halftune {
namespace {

// What becomes of the stretches at which a text is cut.
enum class Delimiters { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Delimiters delimiters_named(const std::string& name) {
  static const std::map<std::string, Delimiters> known = {
      {"Removed", Delimiters::removed},
      {"Isolated", Delimiters::isolated},
      {"MergedWithPrevious", Delimiters::merged_with_previous},
      {"MergedWithNext", Delimiters::merged_with_next},
      {"Contiguous", Delimiters::contiguous}};
  if (!known.contains(name)) throw UnsupportedPart("splitting behavior", name);
  return known.at(name);
}

bool joins_previous(Delimiters rule, bool previous_delimits, bool delimits) {
  return (rule == Delimiters::merged_with_previous && !previous_delimits && delimits) ||
         (rule == Delimiters::merged_with_next && previous_delimits && !delimits) ||
         (rule == Delimiters::contiguous && previous_delimits == delimits);
}

void cut_words(CutText& text, const Regex& pattern, Delimiters rule, bool invert) {
  std::vector<TextSpan> pieces;
  for (const TextSpan word : text.words) {
    const std::size_t earlier_pieces = pieces.size();
    std::size_t at = word.begin;
    bool previous_delimits = false;
    const auto take_until = [&](std::size_t end, bool delimits) {
      if (pieces.size() > earlier_pieces && joins_previous(rule, previous_delimits, delimits)) {
        pieces.back().end = end;
      } else if (rule != Delimiters::removed || !delimits) {
        pieces.push_back({at, end});
      }
      at = end;
      previous_delimits = delimits;
    };
    for (const TextSpan match : pattern.matches(word.in(text.aligned.text))) {
      if (at < word.begin + match.begin) take_until(word.begin + match.begin, invert);
      take_until(word.begin + match.end, !invert);
    }
    if (at < word.end) take_until(word.end, invert);
  }
  std::erase_if(pieces, [](TextSpan piece) { return piece.size() == 0; });
  text.words = std::move(pieces);
}

// Puts prefix_of(word) before each word, and spelling_of(byte) in place of each byte.
template <typename Prefix, typename Spelling>
void respell_words(CutText& text, const Prefix& prefix_of, const Spelling& spelling_of) {
  const AlignedText& old = text.aligned;
  AlignedText respelled;
  respelled.ends.reserve(old.ends.size() + old.ends.size() / 2);
  for (TextSpan& word : text.words) {
    const std::size_t begin = respelled.text.size();
    respelled.append(prefix_of(word), old.ends[word.begin]);
    for (std::size_t at = word.begin; at < word.end; ++at) {
      respelled.append(spelling_of(old.text[at]), old.ends[at]);
    }
    word = {begin, respelled.text.size()};
  }
  text.aligned = std::move(respelled);
}

}  // namespace

PreTokenizer::PreTokenizer(const nlohmann::json& part) {
  for (const nlohmann::json* step : steps_of(part, "pretokenizers")) {
    const std::string type = type_of_part(*step);
    if (type == "Split") {
      add_cut(pattern_of_part(*step), step->at("behavior"), member_or(*step, "invert", false));
    } else if (type == "WhitespaceSplit") {
      add_cut(Regex(R"(\s+)"), "Removed");
    } else if (type == "Digits") {
      add_cut(Regex(R"(\p{N})"), member_or(*step, "individual_digits", false) ? "Isolated" : "Contiguous");
    } else if (type == "ByteLevel") {
      add_byte_level(*step);
    } else if (type == "Metaspace") {
      add_metaspace(*step);
    } else {
      throw UnsupportedPart("pre-tokenizer", type);
    }
  }
}

void PreTokenizer::add_cut(const Regex& pattern, const std::string& behavior, bool invert) {
  steps_.emplace_back([pattern, rule = delimiters_named(behavior), invert](CutText& text) {
    cut_words(text, pattern, rule, invert);
  });
}

void PreTokenizer::add_byte_level(const nlohmann::json& step) {
  if (member_or(step, "add_prefix_space", true)) {
    steps_.emplace_back([](CutText& text) {
      respell_words(
          text, [&](TextSpan word) { return text.aligned.text[word.begin] == ' ' ? "" : " "; },
          [](const char& byte) { return std::string_view(&byte, 1); });
    });
  }
  if (member_or(step, "use_regex", true)) {
    add_cut(Regex(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"),
            "Isolated");
  }
  steps_.emplace_back([](CutText& text) {
    respell_words(
        text, [](TextSpan) { return ""; },
        [](char byte) -> std::string_view { return spelling_of_byte(static_cast<unsigned char>(byte)); });
  });
}

void PreTokenizer::add_metaspace(const nlohmann::json& step) {
  const auto mark = step.at("replacement").get<std::string>();
  if (mark.empty()) throw InputError("its Metaspace has nothing to put for a space");
  steps_.emplace_back([mark, scheme = prepend_scheme_of(step)](CutText& text) {
    const auto prefix_of = [&](TextSpan word) {
      const std::string_view letters = word.in(text.aligned.text);
      const bool wanted = scheme == "always" || (scheme == "first" && text.opens_text && word.begin == 0);
      return wanted && !letters.starts_with(' ') && !letters.starts_with(mark) ? mark : "";
    };
    respell_words(text, prefix_of, [&](const char& byte) {
      return byte == ' ' ? std::string_view(mark) : std::string_view(&byte, 1);
    });
  });
  if (member_or(step, "split", true)) add_cut(Regex::literal(mark), "MergedWithNext");
}

CutText PreTokenizer::cut(AlignedText text, bool opens_text) const {
  const TextSpan whole = text.whole();
  CutText cut{std::move(text), {whole}, opens_text};
  for (const auto& step : steps_) step(cut);
  return cut;
}

}  // namespace halftune
