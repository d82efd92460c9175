#include "families/random_model.h"
#include "parts/decoder.h"

namespace halftune::ministral3 {

// At its real sizes it takes what Llama does.
std::vector<RandomModel> random_models() {
  const RopeConfig rope{
      .kind = RopeKind::yarn, .theta = 1e6, .factor = 16, .original_length = 32, .query_growth = 0.1};
  const BlockConfig block{AttentionConfig{.heads = 2, .key_heads = 1, .head_width = 32, .rope = rope}, 128};
  LanguageConfig small{1000, 64, std::vector(2, block)};
  small.host_embeddings = small.outgrows_fp16 = true;
  return {{"a small Ministral 3", "ministral3", 0, {}, {}, small, load_decoder}};
}

}  // namespace halftune::ministral3
