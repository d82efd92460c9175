#include "data/text/corpus.h"
#include "text/unicode.h"

namespace halftune {

ShownText show_example(const TextExample& example, const Tokenizer& tokenizer) {
  std::string bytes;
  std::vector<bool> byte_is_trained;
  for (std::size_t at = 0; at < example.ids.size(); ++at) {
    bytes += tokenizer.bytes_of_token(example.ids[at]);
    byte_is_trained.resize(bytes.size(), example.trained[at]);
  }

  // A character that several tokens share goes with the last of them.
  ShownText shown;
  shown.text.reserve(bytes.size());
  for (std::size_t at = 0; at < bytes.size();) {
    const Character character = first_character(std::string_view(bytes).substr(at));
    const std::size_t begin = shown.text.size();
    shown.text += utf8_of(character.code);
    at += character.size;
    if (!byte_is_trained[at - 1]) continue;
    if (shown.trained.empty() || shown.trained.back().end != begin) shown.trained.push_back({begin, begin});
    shown.trained.back().end = shown.text.size();
  }
  return shown;
}

}  // namespace halftune
