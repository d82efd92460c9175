#include <cmath>

#include "families/stored_model.h"
#include "formats/config_ledger.h"
#include "formats/language_config_file.h"
#include "parts/decoder.h"

namespace halftune::gemma {
namespace {

using nlohmann::json;

const char* layer_type(bool full) { return full ? "full_attention" : "sliding_attention"; }

// What both generations have. `ropes` has the parameters of each type of layer.
void refine_both(const json& text, const std::vector<bool>& full, const json& ropes, LanguageConfig& model) {
  if (const json both_ways = text.value("use_bidirectional_attention", json());
      both_ways == true || both_ways == "all") {
    throw InputError(
        "use_bidirectional_attention makes it an encoder, which does not write text. Use a language model.");
  }
  model.output_norms = true;
  model.outgrows_fp16 = true;
  model.embedding_scale = std::sqrt(static_cast<double>(model.width));
  if (stated(text, "final_logit_softcapping", 0.0) != 0)
    model.logit_cap = stated_positive(text, "final_logit_softcapping");
  for (std::size_t index = 0; index < full.size(); ++index) {
    AttentionConfig& attention = *model.blocks[index].attention();
    attention.window = full[index] ? 0 : stated_count(text, "sliding_window");
    attention.rope = read_rope({{"max_position_embeddings", model.context_length},
                                {"rope_parameters", ropes.at(layer_type(full[index]))}});
  }
}

void refine_gemma3(const json& text, LanguageConfig& model) {
  json ropes = stated(text, "rope_parameters", json::object());
  ropes[layer_type(true)].update(stated(text, "rope_scaling", json::object()));
  ropes[layer_type(true)].emplace("rope_theta", stated(text, "rope_theta", 1e6));
  ropes[layer_type(false)].emplace("rope_theta", stated(text, "rope_local_base_freq", 1e4));
  const std::int64_t period = stated_count(text, "sliding_window_pattern", 6);
  refine_both(text, full_attention_blocks(text, layer_type(false), period), ropes, model);
  model.norms_add_one = true;
  for (BlockConfig& block : model.blocks)
    block.attention()->score_scale = 1 / std::sqrt(stated_positive(text, "query_pre_attn_scalar", 256));
}

// Where a layer's heads differ from the model's. transformers saves that for each layer, and the first
// releases state it once for the full ones.
json own_heads(const json& text, std::size_t index, bool full) {
  if (!text.contains("per_layer_config")) {
    json own = json::object();
    if (full) own["head_dim"] = stated_count(text, "global_head_dim", 512);
    if (full && stated(text, "attention_k_eq_v", false))
      own["num_key_value_heads"] = text.value("num_global_key_value_heads", json());
    return own;
  }
  for (const auto& [number, own] : text["per_layer_config"].items()) {
    if (std::cmp_not_equal(leading_number(number), index)) continue;
    const std::vector<std::string> others = unknown_keys(own, "head_dim num_key_value_heads");
    if (others.empty()) return own;
    throw InputError("per_layer_config sets ", others.front(),
                     ", which is not supported. Use a model whose layers differ only in their heads.");
  }
  return json::object();
}

// The last layers read the keys and values of the last of their type that has its own.
void share_keys(const json& text, const std::vector<bool>& full, LanguageConfig& model) {
  if (stated(text, "num_kv_shared_layers", 0.0) == 0) return;
  const std::size_t first = full.size() - stated_count(text, "num_kv_shared_layers", 0, std::ssize(full));
  std::map<bool, std::size_t> sources;
  for (std::size_t index = 0; index < first; ++index) sources[full[index]] = index;
  for (std::size_t index = first; index < full.size(); ++index) {
    AttentionConfig& attention = *model.blocks[index].attention();
    const auto source = sources.find(full[index]);
    if (source == sources.end() ||
        model.blocks[source->second].attention()->head_width != attention.head_width) {
      throw InputError("num_kv_shared_layers leaves no layer whose keys layer ", index,
                       " could share. Download the model again.");
    }
    attention.keys_from = source->second;
    attention.key_heads = model.blocks[source->second].attention()->key_heads;
    if (stated(text, "use_double_wide_mlp", false)) model.blocks[index].hidden_width *= 2;
  }
}

void refine_gemma4(const json& text, LanguageConfig& model) {
  std::vector<bool> full = full_attention_blocks(text, layer_type(false), 6);
  full.back() = true;
  refine_both(text, full, text.at("rope_parameters"), model);
  model.block_scalars = true;
  if (stated(text, "hidden_size_per_layer_input", 0.0) != 0)
    model.per_layer_width = stated_count(text, "hidden_size_per_layer_input");
  for (std::size_t index = 0; index < full.size(); ++index) {
    AttentionConfig& attention = *model.blocks[index].attention();
    const json own = own_heads(text, index, full[index]);
    attention.head_width = stated_count(own, "head_dim", attention.head_width);
    attention.key_heads = stated_count(own, "num_key_value_heads", attention.key_heads);
    attention.score_scale = 1;
    attention.value_norm = true;
    attention.values_are_keys = full[index] && stated(text, "attention_k_eq_v", false);
  }
  share_keys(text, full, model);
}

DecoderTraits shared_traits() {
  DecoderTraits traits{.positions = 131072,
                       .head_width = 256,
                       .reads_attention_bias = true,
                       .head_norms = true,
                       .multimodal_ties = true};
  traits.defaults = {{"hidden_size", 2304},         {"intermediate_size", 9216},
                     {"num_attention_heads", 8},    {"num_key_value_heads", 4},
                     {"tie_word_embeddings", true}, {"hidden_activation", "gelu_pytorch_tanh"}};
  traits.own_keys =
      "hidden_activation final_logit_softcapping use_bidirectional_attention cache_implementation "
      "full_attention sliding_attention";
  return traits;
}

DecoderTraits gemma3_traits() {
  DecoderTraits traits = shared_traits();
  traits.refine = refine_gemma3;
  traits.defaults.update({{"vocab_size", 262208}, {"num_hidden_layers", 26}, {"sliding_window", 4096}});
  // transformers reads attn_logit_softcapping, and never applies it.
  traits.own_keys +=
      " query_pre_attn_scalar rope_local_base_freq sliding_window_pattern attn_logit_softcapping";
  return traits;
}

DecoderTraits gemma4_traits(bool unified) {
  DecoderTraits traits = shared_traits();
  traits.refine = refine_gemma4;
  traits.reads_partial_rotation = true;
  if (unified) traits.positions = 262144;
  json ropes;
  ropes[layer_type(false)] = {{"rope_theta", 1e4}};
  ropes[layer_type(true)] = {
      {"rope_type", "proportional"}, {"partial_rotary_factor", 0.25}, {"rope_theta", 1e6}};
  traits.defaults.update({{"vocab_size", 262144},
                          {"num_hidden_layers", 30},
                          {"sliding_window", unified ? 1024 : 512},
                          {"hidden_size_per_layer_input", unified ? 0 : 256},
                          {"rope_parameters", ropes}});
  traits.own_keys +=
      " per_layer_config global_head_dim num_global_key_value_heads attention_k_eq_v num_kv_shared_layers "
      "use_double_wide_mlp hidden_size_per_layer_input vocab_size_per_layer_input enable_moe_block "
      "num_experts "
      "top_k_experts moe_intermediate_size expert_intermediate_size";
  return traits;
}

}  // namespace

OpenModel open(const OpenRequest& request) {
  const bool unified =
      request.files.config("config.json").value("model_type", "").starts_with("gemma4_unified");
  const DecoderTraits traits = request.family.name == "gemma3" ? gemma3_traits() : gemma4_traits(unified);
  return OpenLanguageModel{open_language_model(request.files.path, traits), load_decoder};
}

}  // namespace halftune::gemma
