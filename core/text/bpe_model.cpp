#include "text/bpe_model.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer_parts.h"
#include "text/unicode.h"

namespace halftune {
namespace {

constexpr std::string_view space_mark = "\u2581";

std::string fallback_token(std::size_t byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  return {'<', '0', 'x', digits[byte / 16], digits[byte % 16], '>'};
}

// Other models list their tokens differently, so they are refused before that could look like damage.
Vocabulary vocabulary_of_plain_bpe(const nlohmann::json& part, const BpeLists& lists) {
  if (const auto type = member_or<std::string>(part, "type", "BPE"); type != "BPE") {
    throw UnsupportedPart("model", type);
  }
  if (member_or(part, "dropout", 0.0) != 0) throw UnsupportedPart("BPE option", "dropout");
  for (const char* option : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!member_or<std::string>(part, option, "").empty()) throw UnsupportedPart("BPE option", option);
  }
  if (!member_or_null(part, "merges").is_array()) throw InputError("has no list of merges");
  return Vocabulary(lists);
}

MergeTable merges_of(const BpeLists& lists, const Vocabulary& vocabulary) {
  const auto id_of = [&](std::string_view token) {
    if (const auto id = vocabulary.id_of(token)) return *id;
    throw InputError("its merges need the token \"", token, "\", which its vocabulary lacks");
  };
  std::vector<MergeTable::Merge> merges;
  merges.reserve(lists.merges.size());
  for (const auto& [span, left_size] : lists.merges) {
    const std::string_view joined = span.in(lists.text);
    merges.push_back({id_of(joined.substr(0, left_size)), id_of(joined.substr(left_size)), id_of(joined)});
  }
  return MergeTable(std::move(merges));
}

// Where the first space mark that follows anything else stands, from `at` on, or the size of the text.
std::size_t next_space_run(std::string_view text, std::size_t at) {
  while (text.substr(at).starts_with(space_mark)) at += space_mark.size();
  return std::min(text.find(space_mark, at), text.size());
}

}  // namespace

BpeModel::BpeModel(const nlohmann::json& part, const BpeLists& lists)
    : vocabulary_(vocabulary_of_plain_bpe(part, lists)),
      merges_(merges_of(lists, vocabulary_)),
      fuses_unknown_(member_or(part, "fuse_unk", false)),
      prefers_whole_words_(member_or(part, "ignore_merges", false)) {
  // Some byte-level files name an unknown token that they neither have nor need.
  if (const auto unknown = member_or<std::string>(part, "unk_token", ""); !unknown.empty()) {
    unknown_id_ = vocabulary_.id_of(unknown);
  }
  if (member_or(part, "byte_fallback", false)) {
    for (std::size_t byte = 0; byte < fallback_ids_.size(); ++byte) {
      fallback_ids_[byte] = vocabulary_.id_of(fallback_token(byte));
    }
  }
  // Without an unknown token, a character may vanish from between two space marks.
  if (!unknown_id_ || prefers_whole_words_ || !vocabulary_.id_of(space_mark)) return;
  ends_before_spaces_.set();
  for (const BpeLists::Merge& merge : lists.merges) {
    const std::string_view token = merge.joined.in(lists.text);
    for (std::size_t at = next_space_run(token, 0); at < token.size(); at = next_space_run(token, at))
      ends_before_spaces_.reset(static_cast<unsigned char>(token[at - 1]));
  }
}

std::size_t BpeModel::independent_start(std::string_view word) const {
  if (ends_before_spaces_.none()) return word.size();
  std::size_t at = next_space_run(word, 0);
  while (at < word.size() && !ends_before_spaces_[static_cast<unsigned char>(word[at - 1])])
    at = next_space_run(word, at);
  return at;
}

bool BpeModel::append_bytes(std::string_view character, std::size_t at,
                            std::vector<BpeSymbol>& symbols) const {
  const auto id_of_byte = [&](char byte) { return fallback_ids_[static_cast<unsigned char>(byte)]; };
  if (!std::ranges::all_of(character, [&](char byte) { return id_of_byte(byte).has_value(); })) return false;
  for (const char byte : character) symbols.push_back({*id_of_byte(byte), ++at});
  return true;
}

std::vector<BpeSymbol> BpeModel::tokens_of(std::string_view word) const {
  if (const auto id = prefers_whole_words_ ? vocabulary_.id_of(word) : std::nullopt)
    return {{*id, word.size()}};
  std::vector<BpeSymbol> symbols;
  symbols.reserve(word.size());
  // As in the tokenizers library, an unknown token waits for the next known character, even past bytes.
  bool unknown_waits = false;
  const auto release_unknown = [&](std::size_t end) {
    if (std::exchange(unknown_waits, false)) symbols.push_back({*unknown_id_, end});
  };
  for (std::size_t at = 0; at < word.size();) {
    const std::string_view character = word.substr(at, first_character(word.substr(at)).size);
    if (const auto id = vocabulary_.id_of(character)) {
      release_unknown(at);
      symbols.push_back({*id, at + character.size()});
    } else if (!append_bytes(character, at, symbols) && unknown_id_) {
      if (!fuses_unknown_) release_unknown(at);
      unknown_waits = true;
    }
    at += character.size();
  }
  release_unknown(word.size());
  merges_.merge(symbols);
  return symbols;
}

}  // namespace halftune
