#include <dlfcn.h>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/process.h"
#include "text/sentencepiece_reader.h"
#include "text/tokenizer_file.h"
#include "text/tokenizer_parts.h"
#include "text/unicode.h"

namespace halftune {
namespace {

// sentencepiece and LibTorch both export FLAGS_minloglevel, at different sizes. RTLD_DEEPBIND makes
// sentencepiece find its own. Sanitizers refuse that flag, and no test under them loads both.
#ifdef HALFTUNE_SANITIZE
constexpr int sentencepiece_binding = RTLD_NOW | RTLD_LOCAL;
#else
constexpr int sentencepiece_binding = RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND;
#endif

auto load_sentencepiece_reader() {
  const std::filesystem::path file = plugin_path("sentencepiece-reader.so");
  void* library = ::dlopen(file.c_str(), sentencepiece_binding);
  void* function = library == nullptr ? nullptr : ::dlsym(library, "halftune_read_sentence_pieces");
  if (function == nullptr) {
    throw RunError(file.string(), ": cannot be loaded: ", ::dlerror(), ". ", reinstall_remedy);
  }
  return reinterpret_cast<decltype(&halftune_read_sentence_pieces)>(function);
}

// Loads the shared object on first use, and calls it. Throws RunError if it cannot be loaded.
SentencePieceReading read_with_sentencepiece(std::string_view model) {
  static const auto read = load_sentencepiece_reader();
  SentencePieceReading reading;
  read(model, reading);
  return reading;
}

// What the library's interface does not tell, and the part of the file that it is shown.
struct SentencePieceOutline {
  std::optional<std::int32_t> model_type;  // unset: the file has no trainer settings
  std::vector<bool> user_defined;          // by id
  // transformers ignores the normaliser's tables and the self-test, and the library trusts offsets in them.
  std::string pieces_and_settings;
};

// The numbers here are those of sentencepiece_model.proto.
constexpr std::int32_t unigram_model = 1, bpe_model = 2, word_model = 3;

std::optional<std::int32_t> type_field_of(protozero::pbf_reader message) {
  std::optional<std::int32_t> type;
  while (message.next(3, protozero::pbf_wire_type::varint)) type = message.get_enum();
  return type;
}

SentencePieceOutline outline_of(std::string_view model) try {
  constexpr protozero::pbf_tag_type piece_field = 1, trainer_field = 2;
  constexpr std::int32_t user_defined_piece = 4;
  SentencePieceOutline outline;
  protozero::pbf_writer kept(outline.pieces_and_settings);
  for (protozero::pbf_reader fields(model.data(), model.size()); fields.next();) {
    const protozero::pbf_tag_type field = fields.tag();
    if (field > trainer_field || !fields.has_wire_type(protozero::pbf_wire_type::length_delimited)) {
      fields.skip();
      continue;
    }
    const protozero::data_view message = fields.get_view();
    const auto type = type_field_of(protozero::pbf_reader(message));
    if (field == piece_field) outline.user_defined.push_back(type == user_defined_piece);
    if (field == trainer_field) outline.model_type = type.value_or(unigram_model);
    kept.add_message(field, message);
  }
  return outline;
} catch (const protozero::exception&) {
  return {};
}

std::vector<SentencePiece> read_sentence_pieces(const SentencePieceOutline& outline) {
  // The settings follow the pieces, so this also notices a file that was cut between two of those.
  if (!outline.model_type) throw InputError("is not a whole SentencePiece model");
  if (const std::int32_t type = *outline.model_type; type != bpe_model) {
    throw UnsupportedPart("model", type == unigram_model ? "Unigram" : type == word_model ? "Word" : "Char");
  }
  SentencePieceReading reading = read_with_sentencepiece(outline.pieces_and_settings);
  if (!reading.problem.empty()) {
    throw InputError("is refused by sentencepiece (", trim(repaired_utf8(reading.problem)), ")");
  }
  const auto is_damaged = [](const SentencePiece& piece) {
    return !is_utf8(piece.text) || std::isnan(piece.score);
  };
  if (reading.pieces.size() != outline.user_defined.size() ||
      std::ranges::any_of(reading.pieces, is_damaged)) {
    throw InputError("has a damaged piece");
  }
  return std::move(reading.pieces);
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
    const std::string_view text = piece.text;
    for (std::size_t at = 1; at < text.size(); ++at) {
      const std::string_view left = text.substr(0, at), right = text.substr(at);
      // Hashing each start of a huge piece would be quadratic.
      if (!sizes.contains(at) || !known.contains(left) || !known.contains(right)) continue;
      splits.push_back({{piece.score, character_count(left), character_count(right)}, left, right});
    }
  }
  std::ranges::stable_sort(splits, std::greater(), &Split::merit);
  for (const Split& split : splits) lists.add_merge(split.left, split.right);
}

}  // namespace

TokenizerDescription parse_sentencepiece(std::string_view bytes) {
  const SentencePieceOutline outline = outline_of(bytes);
  const std::vector<SentencePiece> pieces = read_sentence_pieces(outline);
  TokenizerDescription description;
  nlohmann::json& parts = description.parts;
  parts["model"] = {{"fuse_unk", true}, {"byte_fallback", true}, {"merges", nlohmann::json::array()}};
  for (std::size_t id = 0; id < pieces.size(); ++id) {
    const SentencePiece& piece = pieces[id];
    description.lists.add_token(piece.text, id);
    if (piece.unknown) parts["model"]["unk_token"] = piece.text;
    if (piece.control || outline.user_defined[id]) {
      parts["added_tokens"].push_back(
          {{"content", piece.text}, {"special", piece.control}, {"normalized", false}});
    }
  }
  add_merges_by_score(pieces, description.lists);
  return description;
}

}  // namespace halftune
