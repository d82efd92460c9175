#include "families/random_model.h"
#include "parts/decoder.h"

namespace halftune::llama {

std::vector<RandomModel> random_models() {
  const LanguageConfig small{.vocabulary = 1000,
                             .width = 128,
                             .hidden_width = 192,
                             .heads = 4,
                             .key_heads = 2,
                             .head_width = 64,
                             .windows = {0, 48, 0},
                             .projection_bias = true,
                             .head_norms = true};
  const LanguageConfig llama2{.vocabulary = 32000,
                              .width = 4096,
                              .hidden_width = 11008,
                              .heads = 32,
                              .key_heads = 32,
                              .head_width = 128,
                              .windows = std::vector<std::int64_t>(32)};
  LanguageConfig llama3 = llama2;
  llama3.vocabulary = 128256;
  llama3.hidden_width = 14336;
  llama3.key_heads = 8;
  LanguageConfig llama3_1b = llama3;
  llama3_1b.width = 2048;
  llama3_1b.hidden_width = 8192;
  llama3_1b.head_width = 64;
  llama3_1b.windows.resize(16);
  llama3_1b.tied_embeddings = true;
  return {
      {"a small Llama", "llama", 0, {{Quantisation::nf4}}, {}, small, load_decoder},
      {"Llama 2 7B at 512 tokens", "llama", 512, {{Quantisation::nf4, false, 6}}, {}, llama2, load_decoder},
      {"Llama 3 8B at 1,024 tokens", "llama", 1024, {}, {}, llama3, load_decoder},
      {"Llama 3.2 1B at 1,024 tokens", "llama", 1024, {}, {}, llama3_1b, load_decoder}};
}

}  // namespace halftune::llama
