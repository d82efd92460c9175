#include "data/text/chunks.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace halftune {
namespace {

bool is_ascii_letter(char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z'); }

// The lead bytes left out are those of wide white space.
bool starts_word(char byte) {
  const auto lead = static_cast<unsigned char>(byte);
  return is_ascii_letter(byte) || (lead >= 0xC3 && (lead < 0xE1 || lead > 0xE3));
}

// No token reaches from a line break into a word. Where there is none, the end of a word serves: before a
// space and the next word, or between a Han character and its comma or full stop.
std::size_t next_safe_cut(std::string_view text, std::size_t from, std::size_t patience) {
  for (std::size_t at = from; at + 1 < text.size(); ++at) {
    if (text[at] == '\n' && starts_word(text[at + 1])) return at + 1;
    if (at < from + patience) continue;
    if (text[at] == ' ' && starts_word(text[at + 1]) &&
        (is_ascii_letter(text[at - 1]) || starts_word(text[at - 2])))
      return at;
    const auto han = static_cast<unsigned char>(text[at - 3]);
    if (han >= 0xE4 && han <= 0xE9 && (text.substr(at, 3) == "。" || text.substr(at, 3) == "，")) return at;
  }
  return text.size();
}

// The tokens of a document near the place at which it is being cut. They are made a piece at a time, so that
// memory does not grow with it and a stop need not wait.
class TokenWindow {
 public:
  TokenWindow(std::string_view document, const Tokenizer& tokenizer, std::optional<TokenId> ending)
      : document_(document), tokenizer_(tokenizer), ending_(ending) {}

  const std::vector<TokenId>& ids() const { return tokens_.ids; }
  std::size_t offset_of(std::size_t token) const { return token == 0 ? start_ : tokens_.ends[token - 1]; }

  // Holds `reach` tokens on each side of one, as far as the document has them. Returns its new place.
  std::size_t move_to(std::size_t token, std::size_t reach, const std::stop_token& stop) {
    if (token + reach <= tokens_.ids.size() || read_ == document_.size()) return token;
    const std::size_t dropped = token - std::min(token, reach);
    start_ = offset_of(dropped);
    tokens_.ids.erase(tokens_.ids.begin(), tokens_.ids.begin() + static_cast<std::ptrdiff_t>(dropped));
    tokens_.ends.erase(tokens_.ends.begin(), tokens_.ends.begin() + static_cast<std::ptrdiff_t>(dropped));
    while (token - dropped + reach > tokens_.ids.size() && read_ < document_.size()) {
      if (stop.stop_requested()) throw Interrupted();
      add_piece();
    }
    return token - dropped;
  }

 private:
  // A piece is seen with a little of its neighbours, since a tokenizer treats the ends of a text in its own
  // way.
  void add_piece() {
    constexpr std::size_t piece_bytes = std::size_t{1} << 18U;
    constexpr std::size_t bytes_ahead = 4;
    const std::size_t end = next_safe_cut(document_, read_ + piece_bytes, piece_bytes);
    const std::size_t from = read_ == 0 ? 0 : character_start(document_, read_ - 1);
    const Encoding piece = tokenizer_.encode(document_.substr(from, end + bytes_ahead - from));
    const std::vector<TokenId>& opening = tokenizer_.opening();
    for (std::size_t at = 0; at < piece.ids.size(); ++at) {
      const std::size_t reach = from + piece.ends[at];
      // A document may spell out its own special tokens.
      const bool is_opening = read_ == 0 && at == 0 && !opening.empty() && piece.ids[0] == opening.back();
      if (is_opening || (read_ > 0 && reach <= read_) || reach > end) continue;
      tokens_.ids.push_back(piece.ids[at]);
      tokens_.ends.push_back(reach);
    }
    read_ = end;
    if (end == document_.size() && ending_ && !tokens_.ids.empty() &&
        !trim(document_).ends_with(tokenizer_.ending().text)) {
      tokens_.ids.push_back(*ending_);
      tokens_.ends.push_back(end);
    }
  }

  std::string_view document_;
  const Tokenizer& tokenizer_;
  std::optional<TokenId> ending_;
  Encoding tokens_;
  std::size_t start_ = 0;  // of the first token, in bytes
  std::size_t read_ = 0;
};

// Whole words where there are any, and at most half of the text, so that something is left to continue.
std::string_view first_words(std::string_view text) {
  constexpr std::size_t most_bytes = 80;
  while (!text.empty() && continues_character(text.front())) text.remove_prefix(1);
  text = trim(text);
  const std::size_t end = character_start(text, std::min(most_bytes, text.size() / 2));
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
  return !bytes.empty() && continues_character(bytes.front());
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
  TokenWindow tokens(document, tokenizer_, ending_);
  const auto offset_of = [&](std::size_t token) { return tokens.offset_of(token); };
  const std::size_t reach = room_ + 2;
  std::vector<TextExample> chunks;
  std::int64_t line = 0;  // of the first fresh token
  for (std::size_t fresh = tokens.move_to(0, reach, stop); fresh < tokens.ids().size();) {
    if (stop.stop_requested()) throw Interrupted();
    const std::size_t start = start_of_chunk(tokens.ids(), fresh);
    const std::size_t end = end_of_chunk(tokens.ids(), start, fresh);
    const std::string_view text = document.substr(offset_of(start), offset_of(end) - offset_of(start));
    line -= std::ranges::count(text.substr(0, offset_of(fresh) - offset_of(start)), '\n');
    TextExample chunk{.line = line, .ids = head_, .prompt = prefix_ + std::string(first_words(text))};
    const auto part = std::span(tokens.ids()).subspan(start, end - start);
    chunk.ids.insert(chunk.ids.end(), part.begin(), part.end());
    chunk.trained.resize(std::max<std::size_t>(1, head_.size() + fresh - start), false);
    chunk.trained.resize(chunk.ids.size(), true);
    if (chunk.trained.back()) chunks.push_back(std::move(chunk));
    line += std::ranges::count(text, '\n');
    fresh = tokens.move_to(end, reach, stop);
  }
  return chunks;
}

}  // namespace halftune
