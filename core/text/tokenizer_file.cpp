#include "text/tokenizer_file.h"

#include <system_error>

#include "base/model_files.h"
#include "text/tokenizer_parts.h"

namespace halftune {
namespace {

std::string tokenizer_bytes(const fs::path& path) {
  if (std::error_code absent; fs::file_size(path, absent) > largest_tokenizer_file && !absent) {
    throw InputError(path.string(), ": is too large for a tokenizer: the limit is ",
                     readable_bytes(largest_tokenizer_file), ". Download it again.");
  }
  std::string bytes = read_file(path);
  refuse_lfs_pointer(path, bytes);
  return bytes;
}

TokenizerDescription read_tokenizer_json(const fs::path& path, const TokenizerConfig& config) {
  const std::string text = tokenizer_bytes(path);
  return blaming(path, [&] {
    TokenizerDescription description = parse_tokenizer_json(text);
    set_steps_of_class(description.parts, config);
    return description;
  });
}

// The two lists of a byte-level tokenizer, whose class brings the rest.
TokenizerDescription read_vocab_and_merges(const fs::path& path, const TokenizerConfig& config) {
  const std::string tokens = tokenizer_bytes(path);
  const std::string lines = replace_all(tokenizer_bytes(path.parent_path() / "merges.txt"), "\r", "");
  return blaming(path, [&] {
    const nlohmann::json merges = split(trim(lines), '\n');
    TokenizerDescription description = parse_tokenizer_json(
        concat(R"({"model": {"vocab": )", tokens, R"(, "merges": )", merges.dump(), "}}"));
    set_steps_of_class(description.parts, config);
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
  set_steps_of_class(description.parts, config);
  return description;
}

}  // namespace

fs::path tokenizer_file_in(const fs::path& folder, const TokenizerConfig& config) {
  std::vector names = {"tokenizer.json", "tokenizer.model"};
  if (is_byte_level(config.kind)) names.push_back("vocab.json");
  for (const char* name : names) {
    if (std::error_code ignored; fs::exists(folder / name, ignored)) return folder / name;
  }
  throw InputError(
      folder.string(),
      ": has neither tokenizer.json nor tokenizer.model. Copy them from the model that it was made from.");
}

TokenizerDescription read_tokenizer_file(const fs::path& path, const TokenizerConfig& config) {
  if (path.filename() == "vocab.json") return read_vocab_and_merges(path, config);
  return path.extension() == ".json" ? read_tokenizer_json(path, config) : read_tokenizer_model(path, config);
}

}  // namespace halftune
