#include "families/gemma/files/gguf.h"

#include <algorithm>
#include <cmath>

#include "base/strings.h"

namespace halftune::gemma {
namespace {

// In a model with no such block it is not used.
const AttentionConfig& sliding_attention(const LanguageConfig& config) {
  const auto block = std::ranges::find_if_not(config.blocks, is_full_attention);
  return block == config.blocks.end() ? config.first_attention() : *block->attention();
}

GgufMetadata sliding_keys(const LanguageConfig& config) {
  const AttentionConfig& sliding = sliding_attention(config);
  if (sliding.window > 0 && sliding.rope.kind != RopeKind::plain)
    refuse_for_gguf(concat("the rope_type \"", name_of(sliding.rope.kind), "\" in its sliding layers"));
  // llama.cpp would give that amplitude to both types of layer.
  if (sliding.window > 0 && full_attention(config).rope.kind == RopeKind::yarn)
    refuse_for_gguf("the rope_type \"yarn\" beside sliding layers");
  return {{"attention.sliding_window", gguf_size(sliding.window)},
          {"rope.freq_base_swa", static_cast<float>(sliding.rope.theta)}};
}

GgufMetadata gemma3_keys(const LanguageConfig& config) {
  GgufMetadata keys = sliding_keys(config);
  constexpr std::int64_t usual_period = 6;
  if (const std::int64_t period = full_attention_period(config); period != usual_period)
    keys["attention.sliding_window_pattern"] = gguf_size(period);
  if (config.logit_cap > 0) keys["final_logit_softcapping"] = static_cast<float>(config.logit_cap);
  return keys;
}

// llama.cpp knows the 27B model, whose scale is another, by its depth.
double gemma3_score_scale(const LanguageConfig& config) {
  const AttentionConfig& attention = config.first_attention();
  return 1 / std::sqrt(config.blocks.size() == 62 ? config.width / attention.heads : attention.head_width);
}

GgufMetadata gemma4_keys(const LanguageConfig& config) {
  const AttentionConfig& sliding = sliding_attention(config);
  const auto shares = [](const BlockConfig& block) { return block.attention()->keys_from.has_value(); };
  const std::int64_t sharing = std::ranges::count_if(config.blocks, shares);
  std::vector<bool> slides;
  for (const BlockConfig& block : config.blocks) {
    const AttentionConfig& attention = *block.attention();
    slides.push_back(attention.window > 0);
    if (attention.head_width != (slides.back() ? sliding : full_attention(config)).head_width)
      refuse_for_gguf("a per_layer_config in which layers of one type differ in head_dim");
    if (shares(block) && *attention.keys_from + (slides.back() ? 2 : 1) + sharing != config.blocks.size())
      refuse_for_gguf("a num_kv_shared_layers that does not start after a sliding and then a full layer");
  }
  GgufMetadata keys = {{"attention.sliding_window_pattern", slides},
                       {"attention.shared_kv_layers", gguf_size(sharing)},
                       {"attention.key_length_swa", gguf_size(sliding.head_width)},
                       {"attention.value_length_swa", gguf_size(sliding.head_width)},
                       {"rope.dimension_count_swa", gguf_size(sliding.turned_width())},
                       {"embedding_length_per_layer_input", gguf_size(config.per_layer_width)},
                       // Even 0 is stated, since llama.cpp would take 30.
                       {"final_logit_softcapping", static_cast<float>(config.logit_cap)}};
  keys.merge(sliding_keys(config));
  return keys;
}

GgufArchitecture either_gguf(const std::string& name) {
  return {.name = name,
          .reads_windows = true,
          .module_names = {{"post_attention_layernorm", "post_attention_norm"},
                           {"pre_feedforward_layernorm", "ffn_norm"},
                           {"post_feedforward_layernorm", "post_ffw_norm"},
                           {"per_layer_input_gate", "inp_gate"},
                           {"per_layer_projection", "proj"},
                           {"post_per_layer_input_norm", "post_norm"},
                           {"layer_scalar", "layer_output_scale.weight"}}};
}

}  // namespace

GgufArchitecture gemma3_gguf() {
  GgufArchitecture gguf = either_gguf("gemma3");
  gguf.own_keys = gemma3_keys;
  gguf.fixed_score_scale = gemma3_score_scale;
  return gguf;
}

GgufArchitecture gemma4_gguf() {
  GgufArchitecture gguf = either_gguf("gemma4");
  gguf.own_keys = gemma4_keys;
  gguf.rope_factors = RopeFactors::required;
  gguf.ranked_pieces = "gemma4";
  // Ollama would guess from the model's name and size which of the two templates it has.
  gguf.ollama_renderer = [](const std::string& prompt) {
    return prompt.ends_with("<channel|>") ? "gemma4-large" : "";
  };
  gguf.shown_tokens = {"<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
                       "<|tool_response>", "<tool_response|>", "<|\"|>"};
  return gguf;
}

}  // namespace halftune::gemma
