#include "text/sentencepiece_file.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <optional>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "text/protobuf_fields.h"
#include "text/tokenizer_parts.h"
#include "text/unicode.h"

namespace halftune {
namespace {

// The numbers of types and fields here are those of sentencepiece_model.proto.
struct SentencePiece {
  static constexpr std::uint64_t normal = 1, unknown = 2, control = 3, user_defined = 4;
  std::string_view text;
  float score = 0;
  std::uint64_t type = normal;
};

std::vector<ProtobufField> sentencepiece_fields(std::string_view message) {
  auto fields = protobuf_fields(message);
  if (!fields) throw InputError("is not a whole SentencePiece model");
  return std::move(*fields);
}

SentencePiece read_sentence_piece(std::string_view message) {
  constexpr std::uint64_t text_field = 1, score_field = 2, type_field = 3;
  SentencePiece piece;
  for (const ProtobufField& field : sentencepiece_fields(message)) {
    if (field.number == text_field) piece.text = field.bytes;
    if (field.number == score_field)
      piece.score = std::bit_cast<float>(static_cast<std::uint32_t>(field.value));
    if (field.number == type_field) piece.type = field.value;
  }
  if (piece.text.empty() || repaired_utf8(piece.text) != piece.text || std::isnan(piece.score)) {
    throw InputError("has a damaged piece");
  }
  return piece;
}

void require_bpe(std::string_view trainer_settings) {
  constexpr std::uint64_t type_field = 3, unigram = 1, bpe = 2, word = 3;
  std::uint64_t type = unigram;
  for (const ProtobufField& field : sentencepiece_fields(trainer_settings)) {
    if (field.number == type_field) type = field.value;
  }
  if (type != bpe)
    throw UnsupportedPart("model", type == unigram ? "Unigram" : type == word ? "Word" : "Char");
}

std::vector<SentencePiece> read_sentence_pieces(std::string_view model) {
  constexpr std::uint64_t piece_field = 1, trainer_field = 2;
  std::vector<SentencePiece> pieces;
  std::optional<std::string_view> trainer_settings;
  for (const ProtobufField& field : sentencepiece_fields(model)) {
    if (field.number == piece_field) pieces.push_back(read_sentence_piece(field.bytes));
    if (field.number == trainer_field) trainer_settings = field.bytes;
  }
  // They follow the pieces, so this also notices a file that was cut between two of those.
  if (!trainer_settings) throw InputError("is not a whole SentencePiece model");
  require_bpe(*trainer_settings);
  return pieces;
}

std::ptrdiff_t characters_in(std::string_view text) {
  return std::ranges::count_if(text,
                               [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; });
}

// Every way to make a piece of two others: the best score first, then the longest halves.
void add_merges_by_score(const std::vector<SentencePiece>& pieces, BpeLists& lists) {
  std::unordered_set<std::string_view> known(pieces.size());
  std::unordered_set<std::size_t> sizes;
  for (const SentencePiece& piece : pieces) {
    known.insert(piece.text);
    sizes.insert(piece.text.size());
  }
  struct Split {
    std::tuple<float, std::ptrdiff_t, std::ptrdiff_t> merit;
    std::string_view left, right;
  };
  std::vector<Split> splits;
  for (const SentencePiece& piece : pieces) {
    for (std::size_t at = 1; at < piece.text.size(); ++at) {
      const std::string_view left = piece.text.substr(0, at), right = piece.text.substr(at);
      // Hashing each start of a huge piece would be quadratic.
      if (!sizes.contains(at) || !known.contains(left) || !known.contains(right)) continue;
      splits.push_back({{piece.score, characters_in(left), characters_in(right)}, left, right});
    }
  }
  std::ranges::stable_sort(splits, std::greater(), &Split::merit);
  for (const Split& split : splits) lists.add_merge(split.left, split.right);
}

}  // namespace

TokenizerDescription parse_sentencepiece(std::string_view bytes) {
  const std::vector<SentencePiece> pieces = read_sentence_pieces(bytes);
  TokenizerDescription description;
  nlohmann::json& parts = description.parts;
  parts["model"] = {{"fuse_unk", true}, {"byte_fallback", true}, {"merges", nlohmann::json::array()}};
  for (std::size_t id = 0; id < pieces.size(); ++id) {
    const std::string text(pieces[id].text);
    const std::uint64_t type = pieces[id].type;
    description.lists.add_token(text, id);
    if (type == SentencePiece::unknown) parts["model"]["unk_token"] = text;
    if (type == SentencePiece::control || type == SentencePiece::user_defined) {
      parts["added_tokens"].push_back(
          {{"content", text}, {"special", type == SentencePiece::control}, {"normalized", false}});
    }
  }
  add_merges_by_score(pieces, description.lists);
  return description;
}

void set_sentencepiece_steps(nlohmann::json& parts, const TokenizerConfig& config) {
  using Json = nlohmann::json;
  const char* mark = "\u2581";
  const auto replace = [](const char* from, const char* to) {
    return Json{{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
  };
  const bool prefix = config.converted_prefix_space;

  parts["normalizer"] = parts["pre_tokenizer"] = nullptr;
  if (config.legacy) {
    const Json prepend = {{"type", "Prepend"}, {"prepend", prefix ? mark : ""}};
    parts["normalizer"] = {{"type", "Sequence"}, {"normalizers", {prepend, replace(" ", mark)}}};
  } else {
    parts["pre_tokenizer"] = {{"type", "Metaspace"},
                              {"replacement", mark},
                              {"prepend_scheme", prefix ? "first" : "never"},
                              {"split", false}};
  }
  const Json strip = {{"type", "Strip"}, {"content", " "}, {"start", prefix ? 1 : 0}, {"stop", 0}};
  parts["decoder"] = {
      {"type", "Sequence"},
      {"decoders", {replace(mark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}, strip}}};
}

}  // namespace halftune
