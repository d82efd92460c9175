#include <algorithm>

#include "base/strings.h"
#include "formats/tensor_file.h"

namespace halftune {

namespace {

// These tell a LoRA by the rows of one of its matrices.
bool has_rows(const TensorTable::value_type& entry, std::string_view layer, std::int64_t rows) {
  return entry.first.find(layer) != std::string::npos && !entry.second.shape.empty() &&
         entry.second.shape[0] == rows;
}

bool is_first_flux_layer(const TensorTable::value_type& entry) { return has_rows(entry, "linear1.", 21504); }

bool is_sd3_layer(const TensorTable::value_type& entry) {
  return has_rows(entry, "add_q_proj.", 1536) || has_rows(entry, "add_q_proj.", 2432);
}

}  // namespace

FileIdentity identify(const TensorFile& file) {
  const TensorTable& tensors = file.tensors;
  const auto mentions = [&](std::string_view part) {
    return std::ranges::any_of(tensors,
                               [&](const auto& at) { return at.first.find(part) != std::string::npos; });
  };
  // kohya writes underscores for dots.
  std::string layers;
  for (const auto& [name, tensor] : tensors) layers += replace_all(name, ".", "_") + "\n";
  const auto has_layer = [&](std::string_view part) { return layers.find(part) != std::string::npos; };
  const auto other = [](const std::string& description) {
    return FileIdentity{FileKind::other, description};
  };

  if (file.metadata.contains("halftune.checkpoint")) return other("a Halftune training checkpoint");
  const bool adapter = mentions("lora_down.") || mentions(".lora_A.") || mentions("lora.down.") ||
                       mentions("lora_linear_layer.down.") || mentions(".hada_w") || mentions(".lokr_w");
  const bool controls = mentions("controlnet_blocks.");
  const char* noun = controls ? "ControlNet" : adapter ? "LoRA" : "model";
  // Later FLUX models have blocks of the same names, but fewer of two streams, and one modulation for all.
  const bool flux_blocks =
      has_layer("double_blocks_") || has_layer("single_blocks_") || has_layer("single_transformer_blocks_");
  const bool first_flux = adapter ? has_layer("img_mod_lin") || has_layer("_proj_mlp_") ||
                                        has_layer("_ff_net_") || has_layer("double_blocks_18_") ||
                                        has_layer("18_attn_add_q_proj") ||
                                        std::ranges::any_of(tensors, is_first_flux_layer)
                                  : !has_layer("stream_modulation");
  if ((flux_blocks && first_flux) || mentions("controlnet_x_embedder."))
    return other(concat("a FLUX ", noun, " (FLUX.1)"));
  if (has_layer("joint_blocks_") ||
      (!flux_blocks && has_layer("attn_add_q_proj_") && !has_layer("img_mlp_") &&
       (!adapter || has_layer("ff_context_net_") || std::ranges::any_of(tensors, is_sd3_layer)))) {
    return other(concat("an SD3 ", noun));
  }
  if (flux_blocks && !adapter)
    return other(concat("a FLUX.2 or FLUX 3 ", controls ? "ControlNet" : "transformer"));
  if (tensors.contains("edm_mean")) return other("a Playground 2.5 model, which needs another noise process");
  if (has_prefix(tensors, "edm_vpred.")) return other("an EDM model, which needs another noise process");
  if (mentions(".time_stack.")) return other("a video model");
  if (tensors.contains("model.diffusion_model.input_blocks.0.0.weight")) {
    return {FileKind::checkpoint, "a Stable Diffusion checkpoint"};
  }
  // After the whole models, since merging tools leave stray adapter tensors in those.
  if (mentions(".oft_blocks")) return other("an OFT adapter");
  if (mentions(".lora_mid.") || mentions(".hada_t") || mentions(".lokr_t")) {
    return other("a LyCORIS adapter with a Tucker decomposition");
  }
  if (mentions(".hada_w") || mentions(".lokr_w")) return {FileKind::lora, "a LyCORIS adapter"};
  if (tensors.contains("lora_controlnet")) return other("a Control-LoRA");
  if (has_prefix(tensors, "lllite_")) return other("a ControlNet-LLLite");
  if (adapter) return {FileKind::lora, "a LoRA adapter"};
  if (mentions("ctrl_to_base")) return other("a ControlNet-XS");
  if (mentions("control_add_embedding.")) return other("a union ControlNet");
  if (mentions("zero_convs.") || mentions("controlnet_cond_embedding.")) {
    if (tensors.contains("difference")) return other("a ControlNet stored as its difference from a model");
    return {FileKind::controlnet, "a ControlNet"};
  }
  if (has_prefix(tensors, "adapter.body.") || mentions("body.0.block1.") ||
      tensors.contains("style_embedding")) {
    return other("a T2I adapter");
  }
  if (has_prefix(tensors, "down_blocks.") || has_prefix(tensors, "input_blocks.")) {
    return other("a UNet alone, with no text encoder or VAE");
  }
  if (mentions("decoder.conv_in.") || mentions("decoder.head.0.gamma")) return {FileKind::vae, "a VAE"};
  if (mentions("text_model.encoder.") || tensors.contains("embeddings.token_embedding.weight"))
    return other("a text encoder alone");
  if (mentions("embed_tokens.")) return other("a language model's weights alone, where its folder is needed");
  // diffusers names an embedding's only tensor after its token.
  const Shape only = tensors.size() == 1 ? tensors.begin()->second.shape : Shape{};
  const bool token_vectors = !only.empty() && only.size() <= 2 && only.back() >= 768 && only.back() <= 1280 &&
                             only.back() % 256 == 0;
  if (tensors.contains("emb_params") || tensors.contains("clip_l") ||
      has_prefix(tensors, "string_to_param.") || token_vectors) {
    return {FileKind::embedding, "a textual inversion embedding"};
  }
  return {FileKind::unknown, "a file of tensors of an unknown kind"};
}

}  // namespace halftune
