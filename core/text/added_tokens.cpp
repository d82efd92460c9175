#include "text/added_tokens.h"

#include <algorithm>

#include "text/tokenizer_parts.h"
#include "text/unicode.h"

namespace halftune {
namespace {

bool touches_word(std::string_view text, TextSpan span) {
  return (span.begin > 0 && is_word_character(last_character(text.substr(0, span.begin)).code)) ||
         (span.end < text.size() && is_word_character(first_character(text.substr(span.end)).code));
}

std::size_t start_of_space_before(std::string_view text, std::size_t at, std::size_t earliest) {
  while (at > earliest) {
    const Character previous = last_character(text.substr(0, at));
    if (!is_white_space(previous.code)) break;
    at -= previous.size;
  }
  return at;
}

std::size_t end_of_space_after(std::string_view text, std::size_t at) {
  while (at < text.size()) {
    const Character next = first_character(text.substr(at));
    if (!is_white_space(next.code)) break;
    at += next.size;
  }
  return at;
}

}  // namespace

AddedToken added_token_of(const nlohmann::json& entry, bool special) {
  special = member_or(entry, "special", special);
  return {.content = (entry.is_object() ? entry.at("content") : entry).get<std::string>(),
          .special = special,
          .normalized = member_or(entry, "normalized", !special),
          .single_word = member_or(entry, "single_word", false),
          .lstrip = member_or(entry, "lstrip", false),
          .rstrip = member_or(entry, "rstrip", false)};
}

void TokenFinder::add(const std::string& spelling, TokenId id) {
  if (spelling.empty()) return;
  first_bytes_.set(static_cast<unsigned char>(spelling.front()));
  std::size_t node = 0;
  for (const char byte : spelling) {
    node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
    if (node == trie_.size()) trie_.emplace_back();
  }
  if (!trie_[node].id) trie_[node].id = id;
}

TokenOrText TokenFinder::longest_at(std::string_view text, std::size_t begin) const {
  TokenOrText longest;
  const Node* node = trie_.data();
  for (std::size_t at = begin; at < text.size(); ++at) {
    const auto child = node->children.find(text[at]);
    if (child == node->children.end()) break;
    node = &trie_[child->second];
    if (node->id) longest = {{begin, at + 1}, node->id};
  }
  return longest;
}

std::vector<TokenOrText> TokenFinder::cut(std::string_view text,
                                          const std::map<TokenId, AddedToken>& tokens) const {
  std::vector<TokenOrText> parts;
  std::size_t taken = 0;
  for (std::size_t at = 0; at < text.size();) {
    auto [span, id] =
        first_bytes_[static_cast<unsigned char>(text[at])] ? longest_at(text, at) : TokenOrText();
    at = id ? span.end : at + 1;
    if (!id) continue;
    const AddedToken& token = tokens.at(*id);
    if (token.single_word && touches_word(text, span)) continue;
    if (token.lstrip) span.begin = start_of_space_before(text, span.begin, taken);
    if (token.rstrip) span.end = end_of_space_after(text, std::max(span.end, taken));
    if (taken < span.begin) parts.push_back({{taken, span.begin}});
    parts.push_back({span, id});
    taken = span.end;
  }
  if (taken < text.size()) parts.push_back({{taken, text.size()}});
  return parts;
}

void AddedTokens::add(const AddedToken& token, const Vocabulary& vocabulary, const Normalizer& normalizer) {
  if (token.content.empty()) return;
  const TokenId next_id = std::max(vocabulary.count(), end_of_ids());
  const TokenId id =
      ids_.try_emplace(token.content, vocabulary.id_of(token.content).value_or(next_id)).first->second;
  // A special token that is stated again changes its other options, but not the text in which it is sought.
  const bool was_special = tokens_[id].special;
  tokens_[id] = token;
  tokens_[id].special |= was_special;
  // It is decoded as it is sought.
  if (token.normalized) tokens_[id].content = normalizer.normalized(aligned_utf8(token.content)).text;
  if (!was_special) (token.normalized ? normalized_ : raw_).add(tokens_[id].content, id);
}

std::optional<TokenId> AddedTokens::id_of(std::string_view content) const {
  const auto found = ids_.find(content);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::string_view AddedTokens::token_of(TokenId id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? std::string_view() : found->second.content;
}

}  // namespace halftune
