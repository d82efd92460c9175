#include "families/decoder/files/decoder_spec.h"
#include "families/decoder/files/gguf_architecture.h"
#include "families/registry.h"

namespace halftune::qwen3_5 {
namespace {

GgufMetadata gguf_keys(const LanguageConfig& config) {
  const auto block = std::ranges::find_if_not(config.blocks, is_full_attention);
  if (block == config.blocks.end()) refuse_for_gguf("layer_types that have no linear_attention");
  const DeltaNetConfig& net = *block->delta_net();
  if (net.key_width != net.value_width)
    refuse_for_gguf("a linear_key_head_dim other than its linear_value_head_dim");
  // The three axes of a position take the pairs in turn. For text they are all the same.
  const auto pairs = static_cast<std::int32_t>(config.first_attention().turned_width() / 2);
  return {{"rope.dimension_sections", std::vector{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0}},
          {"full_attention_interval", gguf_size(full_attention_period(config))},
          {"ssm.conv_kernel", gguf_size(net.taps)},
          {"ssm.state_size", gguf_size(net.key_width)},
          {"ssm.group_count", gguf_size(net.key_heads)},
          {"ssm.time_step_rank", gguf_size(net.value_heads)},
          {"ssm.inner_size", gguf_size(net.value_heads * net.value_width)}};
}

}  // namespace

// Qwen 3.6 and 3.8 have the same architecture.
std::vector<FamilySpec> specs() {
  FamilySpec spec = decoder_spec("qwen3_5", "Qwen 3.5", {"qwen3_5", "qwen3_5_text"});
  spec.prefers_bf16 = true;
  spec.targets.attention = {"*.self_attn.*", "in_proj_qkv", "in_proj_z", "out_proj"};
  spec.targets.standard = {"*_proj", "in_proj_qkv", "in_proj_z"};
  spec.targets.all = {"*_proj", "*.in_proj_*"};
  spec.gguf = std::make_shared<GgufArchitecture>(
      GgufArchitecture{.name = "qwen35",
                       .module_names = {{"post_attention_layernorm", "post_attention_norm"}},
                       .own_keys = gguf_keys});
  return {spec};
}

}  // namespace halftune::qwen3_5
