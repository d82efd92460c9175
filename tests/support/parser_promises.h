#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "formats/tensor_file.h"
#include "formats/tensor_parsers.h"
#include "text/clip_tokenizer.h"
#include "text/tokenizer.h"
#include "text/unicode.h"

// What must hold for any input at all. The fuzzers and the property tests ask the same.
namespace halftune {

inline bool fills_its_shape(const StoredTensor& tensor) {
  if (is_encoded(tensor)) return byte_count(tensor) == tensor.bytes.size();
  std::uint64_t bits = bits_per_element(tensor.dtype);
  for (const std::int64_t side : tensor.shape) bits *= static_cast<std::uint64_t>(side);
  return bits == 8 * tensor.bytes.size();
}

inline bool lies_within(Bytes part, Bytes whole) {
  return std::less_equal()(whole.data(), part.data()) &&
         std::less_equal()(part.data() + part.size(), whole.data() + whole.size());
}

// Either InputError, or tensors that have all their bytes, in the input or in a copy that they own.
inline bool reads_soundly_or_refuses(TensorFile (*parse)(Bytes, const fs::path&), Bytes bytes) {
  try {
    const TensorFile file = parse(bytes, "input");
    return !identify(file).description.empty() && std::ranges::all_of(file.tensors, [&](const auto& entry) {
      const StoredTensor& tensor = entry.second;
      return fills_its_shape(tensor) && (tensor.file.use_count() > 0 || lies_within(tensor.bytes, bytes));
    });
  } catch (const InputError& error) {
    return std::string_view(error.what()).starts_with("input: ");
  }
}

// Known ids, which the pieces hold in order and in full.
inline bool tokenizes_soundly(const ClipTokenizer& tokenizer, std::string_view text) {
  constexpr std::int64_t pad = -1;
  const std::vector<std::int64_t> ids = tokenizer.encode(text);
  std::vector<std::int64_t> kept;
  for (const std::vector<std::int64_t>& piece : clip_pieces(ids, pad)) {
    kept.insert(kept.end(), piece.begin() + 1, std::ranges::find(piece, pad) - 1);
  }
  return kept == ids &&
         std::ranges::all_of(ids, [](std::int64_t id) { return id >= 0 && id <= ClipTokenizer::end_id; });
}

// Known ids, ends that rise within the text, and UTF-8 again from them.
inline bool tokenizes_soundly(const Tokenizer& tokenizer, std::string_view text) {
  const auto [ids, ends] = tokenizer.encode(text);
  const std::string decoded = tokenizer.decode(ids);
  return ids.size() == ends.size() && std::ranges::is_sorted(ends) &&
         (ends.empty() || ends.back() <= text.size()) && repaired_utf8(decoded) == decoded &&
         std::ranges::all_of(ids, [&](TokenId id) { return id >= 0 && id < tokenizer.size(); });
}

// Either InputError that names a file in the folder, or a tokenizer that works.
inline bool loads_soundly_or_refuses(const fs::path& folder, std::string_view text) {
  try {
    const Tokenizer tokenizer(folder);
    return tokenizes_soundly(tokenizer, text) &&
           tokenizes_soundly(tokenizer, "<s> ab  ba</s>\n12 e\u0301 猫 <|im_end|> the \xFF");
  } catch (const InputError& error) {
    return std::string_view(error.what()).starts_with(folder.string());
  }
}

}  // namespace halftune
