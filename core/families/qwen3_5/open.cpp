#include "families/stored_model.h"
#include "formats/language_config_file.h"
#include "parts/decoder.h"

namespace halftune::qwen3_5 {
namespace {

using nlohmann::json;

DeltaNetConfig read_delta_net(const json& text) {
  const DeltaNetConfig net{.key_heads = stated_count(text, "linear_num_key_heads", 16),
                           .value_heads = stated_count(text, "linear_num_value_heads", 32),
                           .key_width = stated_count(text, "linear_key_head_dim", 128),
                           .value_width = stated_count(text, "linear_value_head_dim", 128),
                           .taps = stated_count(text, "linear_conv_kernel_dim", 4)};
  if (net.value_heads % net.key_heads == 0) return net;
  throw InputError("its ", net.value_heads, " linear value heads cannot share ", net.key_heads,
                   " key heads. Download the model again.");
}

// With no images, all three axes of a position are the same, so mrope's keys change nothing.
void refine(const json& text, LanguageConfig& model) {
  model.norms_add_one = true;
  model.host_embeddings = true;
  model.outgrows_fp16 = true;
  const DeltaNetConfig delta_net = read_delta_net(text);
  const std::vector<bool> full =
      full_attention_blocks(text, "linear_attention", stated_count(text, "full_attention_interval", 4));
  for (std::size_t index = 0; BlockConfig & block : model.blocks) {
    block.attention()->rope = read_rope(text);
    block.attention()->gated = true;
    if (!full[index++]) block.mixer = delta_net;
  }
}

}  // namespace

OpenModel open(const OpenRequest& request) {
  DecoderTraits traits{.head_width = 256,
                       .reads_attention_bias = true,
                       .head_norms = true,
                       .reads_partial_rotation = true,
                       .refine = refine};
  traits.defaults = {{"vocab_size", 248320},         {"hidden_size", 4096},
                     {"intermediate_size", 12288},   {"num_hidden_layers", 32},
                     {"num_attention_heads", 16},    {"num_key_value_heads", 4},
                     {"partial_rotary_factor", 0.25}};
  traits.own_keys =
      "linear_num_key_heads linear_num_value_heads linear_key_head_dim linear_value_head_dim "
      "linear_conv_kernel_dim full_attention_interval attn_output_gate output_gate_type mlp_only_layers "
      "mamba_ssm_dtype mtp_num_hidden_layers mtp_use_dedicated_embeddings mrope_section mrope_interleaved";
  return OpenLanguageModel{open_language_model(request.files.path, traits), load_decoder};
}

}  // namespace halftune::qwen3_5
