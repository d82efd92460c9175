#include "tasks/text/gguf_naming.h"

#include <ATen/ATen.h>

namespace halftune {
namespace {

// As in "self_attn.q_proj" and ".weight". A parameter that stands by itself is a module with no ending.
struct TensorPath {
  explicit TensorPath(const std::string& tensor) {
    std::vector<std::string> parts = split(tensor, '.');
    if (parts.back() == "weight" || parts.back() == "bias") {
      ending = "." + parts.back();
      parts.pop_back();
    }
    const bool in_block = tensor.starts_with("model.layers.");
    if (in_block) block = parts.at(2);
    module = join(std::span(parts).subspan(in_block ? 3 : 0), ".");
  }

  std::string block, module, ending;
};

const std::map<std::string, std::string> usual_module_names = {
    {embeddings_module, "token_embd"},
    {head_module, "output"},
    {"model.norm", "output_norm"},
    {"model.embed_tokens_per_layer", "per_layer_token_embd"},
    {"model.per_layer_model_projection", "per_layer_model_proj"},
    {"model.per_layer_projection_norm", "per_layer_proj_norm"},
    {"input_layernorm", "attn_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"linear_attn.in_proj_qkv", "attn_qkv"},
    {"linear_attn.in_proj_z", "attn_gate"},
    {"linear_attn.in_proj_a", "ssm_alpha"},
    {"linear_attn.in_proj_b", "ssm_beta"},
    {"linear_attn.conv1d", "ssm_conv1d"},
    {"linear_attn.A_log", "ssm_a"},
    {"linear_attn.dt_bias", "ssm_dt.bias"},
    {"linear_attn.norm", "ssm_norm"},
    {"linear_attn.out_proj", "ssm_out"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"}};

enum class RowOrder { kept, turned_pairs, value_heads, one_for_each_value_head };

RowOrder row_order(const std::string& tensor, const GgufArchitecture& architecture) {
  static const std::map<std::string, RowOrder> orders = {
      {"self_attn.q_proj", RowOrder::turned_pairs},
      {"self_attn.k_proj", RowOrder::turned_pairs},
      {"linear_attn.in_proj_qkv", RowOrder::value_heads},
      {"linear_attn.in_proj_z", RowOrder::value_heads},
      {"linear_attn.conv1d", RowOrder::value_heads},
      {"linear_attn.in_proj_a", RowOrder::one_for_each_value_head},
      {"linear_attn.in_proj_b", RowOrder::one_for_each_value_head},
      {"linear_attn.A_log", RowOrder::one_for_each_value_head},
      {"linear_attn.dt_bias", RowOrder::one_for_each_value_head}};
  const auto found = orders.find(TensorPath(tensor).module);
  if (found == orders.end()) return RowOrder::kept;
  return found->second == RowOrder::turned_pairs && !architecture.rotates_neighbours ? RowOrder::kept
                                                                                     : found->second;
}

std::int64_t recipe_size(const Metadata& recipe, const char* key) {
  return recipe.contains(key) ? leading_number(recipe.at(key)) : 0;
}

}  // namespace

Metadata gguf_recipe(const TextModel& model) {
  const LanguageConfig& config = model.stored.config;
  Metadata recipe = {{"family", model.family.name},
                     {"head_width", concat(config.first_attention().head_width)}};
  for (const BlockConfig& block : config.blocks) {
    if (const DeltaNetConfig* net = block.delta_net()) {
      recipe.insert({{"delta_key_heads", concat(net->key_heads)},
                     {"delta_value_heads", concat(net->value_heads)},
                     {"delta_value_width", concat(net->value_width)}});
    }
  }
  return recipe;
}

GgufNaming::GgufNaming(const Metadata& recipe)
    : architecture_(family_named(recipe.at("family")).gguf.get()),
      head_width_(recipe_size(recipe, "head_width")),
      delta_net_{.key_heads = recipe_size(recipe, "delta_key_heads"),
                 .value_heads = recipe_size(recipe, "delta_value_heads"),
                 .value_width = recipe_size(recipe, "delta_value_width")} {}

std::string GgufNaming::name_of(const std::string& tensor) const {
  const TensorPath path(tensor);
  const auto& own = architecture_->module_names;
  return concat(path.block.empty() ? "" : concat("blk.", path.block, "."),
                (own.contains(path.module) ? own : usual_module_names).at(path.module), path.ending);
}

bool GgufNaming::moves_rows(const std::string& tensor) const {
  return row_order(tensor, *architecture_) != RowOrder::kept;
}

at::Tensor GgufNaming::with_rows_moved(const std::string& tensor, const at::Tensor& values) const {
  const RowOrder order = row_order(tensor, *architecture_);
  if (order == RowOrder::kept) return values;
  if (order == RowOrder::turned_pairs)
    return values.unflatten(0, {-1, 2, head_width_ / 2}).transpose(1, 2).flatten(0, 2);
  return value_heads_in_turns(values, order == RowOrder::value_heads ? delta_net_.value_width : 1);
}

at::Tensor GgufNaming::with_columns_moved(const std::string& tensor, const at::Tensor& values) const {
  if (TensorPath(tensor).module != "linear_attn.out_proj") return values;
  return value_heads_in_turns(values.t(), delta_net_.value_width).t().contiguous();
}

// transformers lists all the value heads of one key head together, and llama.cpp one of each key head in
// turn. Rows of queries and keys may come before them.
at::Tensor GgufNaming::value_heads_in_turns(const at::Tensor& rows, std::int64_t head_width) const {
  const std::int64_t first = rows.size(0) - delta_net_.value_heads * head_width;
  const at::Tensor heads = rows.slice(0, first).unflatten(0, {delta_net_.key_heads, -1, head_width});
  return at::cat({rows.slice(0, 0, first), heads.transpose(0, 1).flatten(0, 2)});
}

}  // namespace halftune
