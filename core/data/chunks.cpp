#include "data/chunks.h"

#include <algorithm>

#include "base/error.h"

namespace halftune {
namespace {

bool is_inside_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

// No token reaches from a line break into a word. The lead bytes left out are those of wide white space.
std::size_t next_safe_cut(std::string_view text, std::size_t from) {
  for (std::size_t at = text.find('\n', from); at < text.size() - 1; at = text.find('\n', at + 1)) {
    const auto next = static_cast<unsigned char>(text[at + 1]);
    const bool is_letter = (next >= 'a' && next <= 'z') || (next >= 'A' && next <= 'Z');
    if (is_letter || (next >= 0xC3 && (next < 0xE1 || next > 0xE3))) return at + 1;
  }
  return text.size();
}

// The tokens of the whole, made a piece at a time so that a stop need not wait. Each piece is seen with a
// little of its neighbours, since a tokenizer treats the ends of a text in its own way.
Encoding encode_in_pieces(std::string_view text, const Tokenizer& tokenizer, const std::stop_token& stop) {
  constexpr std::size_t piece_bytes = std::size_t{1} << 18U;
  constexpr std::size_t bytes_ahead = 4;
  Encoding whole;
  for (std::size_t begin = 0; begin < text.size();) {
    if (stop.stop_requested()) throw Interrupted();
    const std::size_t end = next_safe_cut(text, begin + piece_bytes);
    const std::size_t from = begin == 0 ? 0 : begin - 1;
    const Encoding piece = tokenizer.encode(text.substr(from, end + bytes_ahead - from));
    for (std::size_t at = 0; at < piece.ids.size(); ++at) {
      const std::size_t reach = from + piece.ends[at];
      if ((begin > 0 && reach <= begin) || reach > end) continue;
      whole.ids.push_back(piece.ids[at]);
      whole.ends.push_back(reach);
    }
    begin = end;
  }
  return whole;
}

// Whole words where there are any, and at most half of the text, so that something is left to continue.
std::string_view first_words(std::string_view text) {
  constexpr std::size_t most_bytes = 80;
  while (!text.empty() && is_inside_character(text.front())) text.remove_prefix(1);
  text = trim(text);
  std::size_t end = std::min(most_bytes, text.size() / 2);
  while (end > 0 && is_inside_character(text[end])) --end;
  return trim(text.substr(0, std::min(end, text.find_last_of(" \n", end))));
}

}  // namespace

Chunker::Chunker(const TextSource& source, std::int64_t sequence_length, const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      prefix_(source.prefix),
      head_(tokenizer.opening()),
      ending_(source.end_of_text ? tokenizer.ending().id : std::nullopt),
      overlap_(static_cast<std::size_t>(std::max<std::int64_t>(source.overlap, 0))) {
  const std::vector<TokenId> prefix = tokenizer.encode(source.prefix).ids;
  head_.insert(head_.end(), prefix.begin(), prefix.end());
  const std::int64_t room = sequence_length - std::ssize(head_);
  if (room < 2 && prefix.empty()) {
    throw InputError("train.sequence_length: ", sequence_length, " leaves no room for text. Raise it.");
  }
  if (room < 2) {
    throw InputError("dataset.prefix: has ", prefix.size(),
                     " tokens, which leaves no room for text in a "
                     "train.sequence_length of ",
                     sequence_length, ". Shorten the one or raise the other.");
  }
  if (source.overlap >= room) {
    throw InputError("dataset.overlap: ", source.overlap,
                     " leaves no room for new text in a train.sequence_length of ", sequence_length,
                     prefix.empty() ? "" : concat(", of which dataset.prefix takes ", prefix.size()),
                     ". Lower it to less than ", room, ", or raise the length.");
  }
  room_ = static_cast<std::size_t>(room);
}

bool Chunker::splits_character(const std::vector<TokenId>& ids, std::size_t at) const {
  const std::string bytes = at < ids.size() ? tokenizer_.bytes_of_token(ids[at]) : "";
  return !bytes.empty() && is_inside_character(bytes.front());
}

std::size_t Chunker::end_of_chunk(const std::vector<TokenId>& ids, std::size_t start,
                                  std::size_t fresh) const {
  constexpr std::size_t most_tokens_given_up = 3;
  const std::size_t full = std::min(start + room_, ids.size());
  for (std::size_t end = full; end > fresh + 1 && full - end <= most_tokens_given_up; --end) {
    if (!splits_character(ids, end)) return end;
  }
  return full;
}

std::size_t Chunker::start_of_chunk(const std::vector<TokenId>& ids, std::size_t fresh) const {
  // The end-of-text token alone would teach nothing, or that documents are empty.
  const std::size_t repeated = fresh + 1 == ids.size() ? std::max(overlap_, room_ / 2) : overlap_;
  const std::size_t start = fresh - std::min(fresh, repeated);
  for (std::size_t whole = start; whole < fresh; ++whole) {
    if (!splits_character(ids, whole)) return whole;
  }
  return start;
}

std::vector<TextExample> Chunker::cut(std::string_view document, const std::stop_token& stop) const {
  Encoding tokens = encode_in_pieces(document, tokenizer_, stop);
  // A document may spell out its own special tokens.
  if (const auto& opening = tokenizer_.opening();
      !opening.empty() && !tokens.ids.empty() && tokens.ids[0] == opening.back()) {
    tokens.ids.erase(tokens.ids.begin());
    tokens.ends.erase(tokens.ends.begin());
  }
  if (ending_ && !tokens.ids.empty() && !trim(document).ends_with(tokenizer_.ending().text)) {
    tokens.ids.push_back(*ending_);
    tokens.ends.push_back(document.size());
  }
  const auto offset_of = [&](std::size_t token) { return token == 0 ? 0 : tokens.ends[token - 1]; };

  std::vector<TextExample> chunks;
  std::int64_t line = 0;  // of the first fresh token
  for (std::size_t fresh = 0; fresh < tokens.ids.size();) {
    if (stop.stop_requested()) throw Interrupted();
    const std::size_t start = start_of_chunk(tokens.ids, fresh);
    const std::size_t end = end_of_chunk(tokens.ids, start, fresh);
    const std::string_view text = document.substr(offset_of(start), offset_of(end) - offset_of(start));
    line -= std::ranges::count(text.substr(0, offset_of(fresh) - offset_of(start)), '\n');
    TextExample chunk{.line = line, .ids = head_, .prompt = prefix_ + std::string(first_words(text))};
    const auto part = std::span(tokens.ids).subspan(start, end - start);
    chunk.ids.insert(chunk.ids.end(), part.begin(), part.end());
    chunk.trained.resize(std::max<std::size_t>(1, head_.size() + fresh - start), false);
    chunk.trained.resize(chunk.ids.size(), true);
    if (chunk.trained.back()) chunks.push_back(std::move(chunk));
    line += std::ranges::count(text, '\n');
    fresh = end;
  }
  return chunks;
}

}  // namespace halftune
