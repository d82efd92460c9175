#include "text/tokenizer_file.h"

#include <system_error>

#include "text/sentencepiece_file.h"
#include "text/tokenizer_parts.h"

namespace halftune {
namespace {

constexpr std::int64_t largest_tokenizer_file = 256 << 20;

std::string tokenizer_bytes(const fs::path& path) {
  if (std::error_code absent; fs::file_size(path, absent) > largest_tokenizer_file && !absent) {
    throw InputError(path.string(), ": is too large for a tokenizer: the limit is ",
                     readable_bytes(largest_tokenizer_file), ". Download it again.");
  }
  std::string bytes = read_file(path);
  if (bytes.starts_with("version https://git-lfs")) {
    throw InputError(path.string(), ": is only a Git LFS pointer. Run git lfs pull in its folder.");
  }
  return bytes;
}

TokenizerDescription read_tokenizer_json(const fs::path& path, const TokenizerConfig& config) {
  const std::string text = tokenizer_bytes(path);
  return blaming(path, [&] {
    TokenizerDescription description = parse_tokenizer_json(text);
    nlohmann::json& parts = description.parts;
    // The ids must not depend on whether tokenizer.model was downloaded too.
    if (config.converts_sentencepiece && member_or(parts.at("model"), "byte_fallback", false)) {
      set_sentencepiece_steps(parts, config);
    }
    nlohmann::json& cutter = parts["pre_tokenizer"];
    if (config.byte_level_prefix_space && member_or_null(cutter, "type") == "ByteLevel") {
      cutter["add_prefix_space"] = *config.byte_level_prefix_space;
    }
    return description;
  });
}

TokenizerDescription read_tokenizer_model(const fs::path& path, const TokenizerConfig& config) {
  const std::string bytes = tokenizer_bytes(path);
  // Each line is a token in Base64 and its rank, and the first token is one byte.
  if (bytes.find("== 0") == 2) {
    throw InputError(path.string(),
                     ": is in tiktoken's format, as in Meta's own Llama 3 download, and lacks the special "
                     "tokens. Put the model's tokenizer.json beside it.");
  }
  TokenizerDescription description = blaming(path, [&] { return parse_sentencepiece(bytes); });
  set_sentencepiece_steps(description.parts, config);
  return description;
}

}  // namespace

fs::path tokenizer_file_in(const fs::path& folder, const TokenizerConfig& config) {
  std::error_code ignored;
  const bool has_json = fs::exists(folder / "tokenizer.json", ignored);
  if (fs::exists(folder / "tokenizer.model", ignored) && (!has_json || config.converts_sentencepiece)) {
    return folder / "tokenizer.model";
  }
  if (has_json) return folder / "tokenizer.json";
  throw InputError(
      folder.string(),
      ": has neither tokenizer.json nor tokenizer.model. Copy them from the model that it was made from.");
}

TokenizerDescription read_tokenizer_file(const fs::path& path, const TokenizerConfig& config) {
  return path.extension() == ".json" ? read_tokenizer_json(path, config) : read_tokenizer_model(path, config);
}

}  // namespace halftune
