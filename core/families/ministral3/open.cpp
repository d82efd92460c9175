#include "families/stored_model.h"
#include "formats/language_config_file.h"
#include "parts/decoder.h"

namespace halftune::ministral3 {
namespace {

using nlohmann::json;

void refine(const json& text, LanguageConfig& model) {
  const json parameters = stated(text, "rope_scaling", text.at("rope_parameters"));
  RopeConfig rope = read_rope(text);
  rope.query_growth = stated(parameters, "llama_4_scaling_beta", 0.0);
  if (rope.query_growth != 0)
    rope.original_length = stated_positive(parameters, "original_max_position_embeddings");
  for (BlockConfig& block : model.blocks) block.attention()->rope = rope;
  model.host_embeddings = true;
  model.outgrows_fp16 = true;
}

}  // namespace

OpenModel open(const OpenRequest& request) {
  DecoderTraits traits{.positions = 262144,
                       .head_width = 128,
                       .window = SlidingWindow::always,
                       .multimodal_ties = true,
                       .refine = refine};
  const json yarn = {{"type", "yarn"},
                     {"rope_theta", 1e6},
                     {"factor", 16},
                     {"original_max_position_embeddings", 16384},
                     {"mscale", 1},
                     {"mscale_all_dim", 1},
                     {"llama_4_scaling_beta", 0.1}};
  traits.defaults = {{"vocab_size", 131072},    {"hidden_size", 4096},       {"intermediate_size", 14336},
                     {"num_hidden_layers", 34}, {"num_attention_heads", 32}, {"num_key_value_heads", 8},
                     {"rms_norm_eps", 1e-5},    {"sliding_window", nullptr}, {"rope_parameters", yarn}};
  traits.own_keys = "llama_4_scaling_beta max_position_embeddings";
  return OpenLanguageModel{open_language_model(request.files.path, traits), load_decoder};
}

}  // namespace halftune::ministral3
