#pragma once

#include "formats/language_config.h"
#include "nn/sketch.h"

// What a Llama's passes allocate. It follows the model's code statement by statement.
namespace halftune {

struct TokenLoad {
  std::int64_t tokens = 0;
  std::int64_t trained = 0;
  std::int64_t texts = 1;
};

// The loss of one batch.
void sketch_llama_loss(Sketch& sketch, const LanguageConfig& config, const TokenLoad& batch);

// Reading a prompt, and writing after it.
void sketch_llama_writing(Sketch& sketch, const LanguageConfig& config, std::int64_t prompt_tokens,
                          std::int64_t written_tokens);

}  // namespace halftune
