#include "families/random_model.h"
#include "parts/decoder.h"

namespace halftune::llama {

std::vector<RandomModel> random_models() {
  const AttentionConfig attention{
      .heads = 4, .key_heads = 2, .head_width = 64, .projection_bias = true, .head_norms = true};
  LanguageConfig small{1000, 128, std::vector(3, BlockConfig{attention, 192})};
  small.blocks[1].attention()->window = 48;
  const LanguageConfig llama2{32000, 4096, std::vector(32, BlockConfig{AttentionConfig{32, 32, 128}, 11008})};
  const LanguageConfig llama3{128256, 4096, std::vector(32, BlockConfig{AttentionConfig{32, 8, 128}, 14336})};
  LanguageConfig llama3_1b{128256, 2048, std::vector(16, BlockConfig{AttentionConfig{32, 8, 64}, 8192})};
  llama3_1b.tied_embeddings = true;
  return {
      {"a small Llama", "llama", 0, {{Quantisation::nf4}}, {}, small, load_decoder},
      {"Llama 2 7B at 512 tokens", "llama", 512, {{Quantisation::nf4, false, 6}}, {}, llama2, load_decoder},
      {"Llama 3 8B at 1,024 tokens", "llama", 1024, {}, {}, llama3, load_decoder},
      {"Llama 3.2 1B at 1,024 tokens", "llama", 1024, {}, {}, llama3_1b, load_decoder}};
}

}  // namespace halftune::llama
