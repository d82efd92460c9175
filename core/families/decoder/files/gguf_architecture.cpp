#include "families/decoder/files/gguf_architecture.h"

#include <algorithm>

#include "base/error.h"

namespace halftune {

bool is_full_attention(const BlockConfig& block) {
  return block.attention() != nullptr && block.attention()->window == 0;
}

const AttentionConfig& full_attention(const LanguageConfig& config) {
  const auto block = std::ranges::find_if(config.blocks, is_full_attention);
  return block == config.blocks.end() ? config.first_attention() : *block->attention();
}

std::int64_t full_attention_period(const LanguageConfig& config) {
  const std::int64_t period =
      std::ranges::find_if(config.blocks, is_full_attention) - config.blocks.begin() + 1;
  for (std::int64_t number = 1; const BlockConfig& block : config.blocks) {
    if (is_full_attention(block) != (number++ % period == 0))
      refuse_for_gguf("layer_types whose full_attention comes at uneven intervals");
  }
  return period;
}

void refuse_for_gguf(const std::string& what) {
  throw InputError("llama.cpp cannot run this family of models with ", what,
                   ", so it cannot be written as GGUF. Merge it into a folder instead.");
}

}  // namespace halftune
