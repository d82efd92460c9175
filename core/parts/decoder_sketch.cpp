#include "parts/decoder_sketch.h"

namespace halftune {
namespace {

Sketched sketch_self_attention(Sketch& sketch, const std::string& path, const LanguageConfig& config,
                               const Sketched& input, std::int64_t texts, std::int64_t window) {
  const auto placed = [&](const std::string& own, std::int64_t heads) {
    const Sketched projected = sketch.linear(own + "_proj", input, heads * config.head_width);
    return sketch.rotated(config.head_norms ? sketch.rms_norm(own + "_norm", projected) : projected);
  };
  const Sketched queries = placed(path + ".q", config.heads);
  const Sketched keys = placed(path + ".k", config.key_heads);
  const Sketched values = sketch.linear(path + ".v_proj", input, keys.channels);
  return sketch.linear(path + ".o_proj", sketch.causal_attention(queries, keys, values, texts, window),
                       config.width);
}

Sketched sketch_llama_block(Sketch& sketch, const std::string& path, const LanguageConfig& config,
                            const Sketched& states, std::int64_t texts, std::int64_t window) {
  const Sketched attended = sketch.sum(
      states, sketch_self_attention(sketch, path + ".self_attn", config,
                                    sketch.rms_norm(path + ".input_layernorm", states), texts, window));
  const Sketched input = sketch.rms_norm(path + ".post_attention_layernorm", attended);
  const Sketched gate = sketch.linear(path + ".mlp.gate_proj", input, config.hidden_width);
  return sketch.sum(
      attended,
      sketch.linear(path + ".mlp.down_proj",
                    sketch.gated_silu(gate, sketch.linear(path + ".mlp.up_proj", input, config.hidden_width)),
                    config.width));
}

}  // namespace

void sketch_llama_loss(Sketch& sketch, const LanguageConfig& config, const TokenLoad& batch) {
  const MapSize tokens{1, batch.tokens};
  const Sketched rotation = sketch.given(tokens, 2 * config.head_width);
  Sketched sum =
      sketch.converted(sketch.embedding("model.embed_tokens", tokens, config.vocabulary, config.width), 4);
  for (std::size_t index = 0; index < config.windows.size(); ++index) {
    const std::string path = "model.layers." + std::to_string(index);
    sum = sketch.block(path, [&] {
      return sketch_llama_block(sketch, path, config, sum, batch.texts, config.windows[index]);
    });
  }
  sum = sketch.rms_norm("model.norm", sum);
  sketch.cross_entropies(config.tied_embeddings ? "model.embed_tokens" : "lm_head",
                         sketch.copied(sum, {1, batch.trained}), config.vocabulary);
}

void sketch_llama_writing(Sketch& sketch, const LanguageConfig& config, std::int64_t prompt_tokens,
                          std::int64_t written_tokens) {
  std::int64_t room = 2 * prompt_tokens;
  while (room < prompt_tokens + written_tokens) room = 2 * (room + 1);
  const Sketched cache = sketch.given({std::ssize(config.windows), room},
                                      2 * config.key_heads * config.head_width, sketch.element_of("model"));
  sketch_llama_loss(sketch, config, {.tokens = prompt_tokens, .trained = 1});
}

}  // namespace halftune
