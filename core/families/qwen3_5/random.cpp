#include "families/random_model.h"
#include "parts/decoder.h"

namespace halftune::qwen3_5 {
namespace {

// The last of every `period` blocks has attention.
LanguageConfig sized(LanguageConfig config, AttentionConfig attention, std::size_t period) {
  attention.rope = {.theta = 1e7, .turned_share = 0.25};
  attention.head_norms = attention.gated = true;
  attention.score_scale = soft_score_scale;
  for (std::size_t index = period - 1; index < config.blocks.size(); index += period)
    config.blocks[index].mixer = attention;
  config.norms_add_one = config.host_embeddings = config.outgrows_fp16 = true;
  return config;
}

LanguageConfig released(std::int64_t width, std::int64_t hidden_width, bool tied) {
  const BlockConfig block{DeltaNetConfig{16, 32, 128, 128, 4}, hidden_width};
  LanguageConfig config = sized({248320, width, std::vector(32, block)}, {16, 4, 256}, 4);
  config.tied_embeddings = tied;
  return config;
}

}  // namespace

std::vector<RandomModel> random_models() {
  const BlockConfig block{DeltaNetConfig{1, 2, 32, 32, 4}, 192};
  const LanguageConfig small = sized({1000, 128, std::vector(2, block)}, {2, 1, 64}, 2);
  const LanguageConfig four = released(2560, 9216, /*tied=*/true);
  const LanguageConfig nine = released(4096, 12288, /*tied=*/false);
  return {{"a small Qwen 3.5", "qwen3_5", 0, {{Quantisation::nf4}}, {}, small, load_decoder},
          {"Qwen 3.5 4B at 2,048 tokens",
           "qwen3_5",
           2048,
           {{Quantisation::int8, false, 7}},
           {},
           four,
           load_decoder},
          {"Qwen 3.5 9B at 2,048 tokens",
           "qwen3_5",
           2048,
           {{Quantisation::nf4, false, 11}, {Quantisation::nf4, true, 7}},
           {},
           nine,
           load_decoder}};
}

}  // namespace halftune::qwen3_5
