#include "text/bpe_model.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer_parts.h"
#include "text/unicode.h"

namespace halftune {
namespace {

constexpr std::int64_t largest_token_id = 4'000'000;

std::string fallback_token(std::size_t byte) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  return {'<', '0', 'x', digits[byte / 16], digits[byte % 16], '>'};
}

// Older files join the two with a space.
std::pair<std::string_view, std::string_view> halves_of_merge(const nlohmann::json& merge) {
  using Text = const std::string&;
  if (merge.is_array() && merge.size() == 2) return {merge[0].get_ref<Text>(), merge[1].get_ref<Text>()};
  if (merge.is_string() && std::ranges::count(merge.get_ref<Text>(), ' ') == 1) {
    const std::string_view both = merge.get_ref<Text>();
    return {both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1)};
  }
  throw InputError("its merge ", merge.dump().substr(0, 80), " is not a pair of tokens");
}

}  // namespace

BpeModel::BpeModel(const nlohmann::json& part)
    : fuses_unknown_(member_or(part, "fuse_unk", false)),
      prefers_whole_words_(member_or(part, "ignore_merges", false)) {
  if (const auto type = member_or<std::string>(part, "type", "BPE"); type != "BPE") {
    throw UnsupportedPart("model", type);
  }
  if (member_or(part, "dropout", 0.0) != 0) throw UnsupportedPart("BPE option", "dropout");
  for (const char* option : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!member_or<std::string>(part, option, "").empty()) throw UnsupportedPart("BPE option", option);
  }
  read_vocabulary(part.at("vocab"));
  read_merges(part.at("merges"));
  // Some byte-level files name an unknown token that they neither have nor need.
  if (const auto unknown = member_or<std::string>(part, "unk_token", ""); !unknown.empty()) {
    unknown_id_ = id_of(unknown);
  }
  if (member_or(part, "byte_fallback", false)) {
    for (std::size_t byte = 0; byte < fallback_ids_.size(); ++byte) {
      fallback_ids_[byte] = id_of(fallback_token(byte));
    }
  }
}

void BpeModel::read_vocabulary(const nlohmann::json& vocabulary) {
  const auto& entries = vocabulary.get_ref<const nlohmann::json::object_t&>();
  if (entries.empty()) throw InputError("its vocabulary is empty");
  for (const auto& entry : entries) spellings_ += entry.first;
  ids_.reserve(entries.size());
  std::size_t at = 0;
  for (const auto& [spelling, number] : entries) {
    if (!number.is_number_unsigned() || number.get<std::uint64_t>() > largest_token_id) {
      throw InputError("the id of its token \"", spelling, "\" is not a number from 0 to ", largest_token_id);
    }
    const auto id = number.get<std::size_t>();
    if (id >= tokens_.size()) tokens_.resize(id + 1);
    tokens_[id] = std::string_view(spellings_).substr(at, spelling.size());
    ids_.emplace(tokens_[id], static_cast<TokenId>(id));
    at += spelling.size();
  }
}

void BpeModel::read_merges(const nlohmann::json& list) {
  std::vector<MergeTable::Merge> merges;
  std::string joined;
  for (const nlohmann::json& merge : list.get_ref<const nlohmann::json::array_t&>()) {
    if (merge.is_string() && merge.get_ref<const std::string&>().starts_with("#version")) continue;
    const auto [left, right] = halves_of_merge(merge);
    joined.assign(left).append(right);
    merges.push_back({required_id(left), required_id(right), required_id(joined)});
  }
  merges_ = MergeTable(std::move(merges));
}

TokenId BpeModel::required_id(std::string_view token) const {
  if (const auto id = id_of(token)) return *id;
  throw InputError("its merges need the token \"", token, "\", which its vocabulary lacks");
}

std::optional<TokenId> BpeModel::id_of(std::string_view token) const {
  const auto found = ids_.find(token);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::string_view BpeModel::token_of(TokenId id) const {
  return id >= 0 && id < end_of_ids() ? tokens_[static_cast<std::size_t>(id)] : std::string_view();
}

bool BpeModel::append_bytes(std::string_view character, std::size_t at,
                            std::vector<BpeSymbol>& symbols) const {
  const auto id_of_byte = [&](char byte) { return fallback_ids_[static_cast<unsigned char>(byte)]; };
  if (!std::ranges::all_of(character, [&](char byte) { return id_of_byte(byte).has_value(); })) return false;
  for (const char byte : character) symbols.push_back({*id_of_byte(byte), ++at});
  return true;
}

std::vector<BpeSymbol> BpeModel::tokens_of(std::string_view word) const {
  if (const auto id = prefers_whole_words_ ? id_of(word) : std::nullopt) return {{*id, word.size()}};
  std::vector<BpeSymbol> symbols;
  symbols.reserve(word.size());
  // As in the tokenizers library, an unknown token waits for the next known character, even past bytes.
  bool unknown_waits = false;
  const auto release_unknown = [&](std::size_t end) {
    if (std::exchange(unknown_waits, false)) symbols.push_back({*unknown_id_, end});
  };
  for (std::size_t at = 0; at < word.size();) {
    const std::string_view character = word.substr(at, first_character(word.substr(at)).size);
    if (const auto id = id_of(character)) {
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
