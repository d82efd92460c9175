#include <cmath>

#include "families/random_model.h"
#include "parts/decoder.h"

namespace halftune::gemma {
namespace {

// From blocks that all slide. The last of every `period` is made to see all.
LanguageConfig with_full_blocks(LanguageConfig config, std::size_t period) {
  for (std::size_t index = 0; index < config.blocks.size(); ++index) {
    AttentionConfig& attention = *config.blocks[index].attention();
    attention.head_norms = true;
    attention.score_scale = soft_score_scale;
    if ((index + 1) % period != 0) continue;
    attention.window = 0;
    attention.rope.theta = 1e6;
  }
  config.output_norms = config.tied_embeddings = config.outgrows_fp16 = true;
  config.activation = GateActivation::gelu_tanh;
  config.embedding_scale = std::sqrt(static_cast<double>(config.width));
  return config;
}

LanguageConfig gemma3(const LanguageConfig& sliding, std::size_t period) {
  LanguageConfig config = with_full_blocks(sliding, period);
  config.norms_add_one = true;
  return config;
}

// The blocks from `first_shared` on, which is a multiple of the period, share keys.
LanguageConfig gemma4(const LanguageConfig& sliding, std::size_t period, std::size_t first_shared,
                      std::int64_t per_layer_width) {
  LanguageConfig config = with_full_blocks(sliding, period);
  for (std::size_t index = 0; index < config.blocks.size(); ++index) {
    AttentionConfig& attention = *config.blocks[index].attention();
    attention.value_norm = true;
    if (index >= first_shared) attention.keys_from = first_shared - (attention.window > 0 ? 2 : 1);
    if (attention.window > 0) continue;
    attention.head_width = 512;
    attention.rope.kind = RopeKind::proportional;
    attention.rope.turned_share = 0.25;
  }
  config.block_scalars = true;
  config.per_layer_width = per_layer_width;
  config.logit_cap = 30;
  return config;
}

LanguageConfig sliding(std::int64_t vocabulary, std::int64_t width, std::size_t blocks,
                       const AttentionConfig& attention, std::int64_t hidden_width) {
  return {vocabulary, width, std::vector(blocks, BlockConfig{attention, hidden_width})};
}

}  // namespace

std::vector<RandomModel> random_models() {
  const LanguageConfig small3 = gemma3(sliding(1000, 64, 2, {2, 1, 64, 48}, 128), 2);
  const LanguageConfig small4 = gemma4(sliding(1000, 64, 4, {1, 1, 64, 48}, 128), 2, 2, 64);
  const LanguageConfig real3 = gemma3(sliding(262208, 2560, 34, {8, 4, 256, 1024}, 10240), 6);
  const LanguageConfig real4 = gemma4(sliding(262144, 2560, 42, {8, 2, 256, 512}, 10240), 6, 24, 256);
  return {{"a small Gemma 3", "gemma3", 0, {}, {}, small3, load_decoder},
          {"a small Gemma 4", "gemma4", 0, {{Quantisation::nf4}}, {}, small4, load_decoder},
          {"Gemma 3 4B at 2,048 tokens",
           "gemma3",
           2048,
           {{Quantisation::int8, false, 7}},
           {},
           real3,
           load_decoder},
          {"Gemma 4 E4B at 2,048 tokens",
           "gemma4",
           2048,
           {{Quantisation::int8, false, 7}},
           {},
           real4,
           load_decoder}};
}

}  // namespace halftune::gemma
