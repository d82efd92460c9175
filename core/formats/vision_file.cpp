#include "formats/vision_file.h"

#include <cmath>

#include "base/bounded_json.h"
#include "formats/model_layout.h"
#include "formats/row_slices.h"
#include "formats/tensor_names.h"

namespace halftune {
namespace {

TensorTable with_timm_names(const TensorTable& tensors, Prefixes names, const std::string& list,
                            const Prefixes& of_a_block) {
  for (std::int64_t index = count_numbered(tensors, list); index-- > 0;) {
    names[concat(list, index)] = concat("blocks.", index);
    for (const auto& [theirs, ours] : of_a_block)
      names[concat(list, index, ".", theirs)] = concat("blocks.", index, ".", ours);
  }
  return translated(tensors, names);
}

bool is_tanh_gelu(const std::string& activation) {
  if (activation == "gelu_pytorch_tanh" || activation == "gelu_tanh") return true;
  if (activation == "gelu") return false;
  throw InputError("its vision transformer has the activation ", activation, ", which Halftune lacks.");
}

// The tensors tell all sizes but the number of heads.
StoredVision measured_vision(const fs::path& origin, TensorTable tensors, VisionConfig config) {
  const std::string patches = "patch_embed.proj.weight";
  config.width = side_of(tensors, patches, 0);
  config.patch = side_of(tensors, patches, 3);
  if (tensors.at(patches).shape.size() > 4) config.frames = side_of(tensors, patches, 2);
  config.hidden_width = side_of(tensors, "blocks.0.mlp.fc1.weight", 0);
  config.blocks = count_numbered(tensors, "blocks.");
  config.class_token = tensors.contains("cls_token");
  config.layer_scale = tensors.contains("blocks.0.ls1.gamma");
  const std::int64_t head_step = config.rope_theta > 0 ? 4 : 1;
  if (config.heads < 1 || config.heads > config.width || config.width % (config.heads * head_step) != 0)
    throw InputError("its vision transformer has ", config.heads, " heads for a width of ", config.width,
                     ".");

  const auto reshape = [&](const std::string& name, const Shape& shape) {
    StoredTensor& tensor = tensors.at(name);
    const std::uint64_t bytes = byte_count(tensor);
    tensor.shape = shape;
    if (bytes == 0 || byte_count(tensor) != bytes)
      throw InputError("its tensor ", name, " does not suit a vision transformer.");
  };
  reshape(patches, {config.width, 3 * config.frames * config.patch * config.patch});
  const bool is_batched = side_of(tensors, "pos_embed", 0) == 1;
  const std::int64_t positions = side_of(tensors, "pos_embed", is_batched ? 1 : 0);
  config.grid = static_cast<std::int64_t>(std::sqrt(positions - (config.class_token ? 1 : 0)));
  reshape("pos_embed", {config.grid * config.grid + (config.class_token ? 1 : 0), config.width});

  for (std::int64_t index = 0; index < config.blocks; ++index) {
    const std::string attention = concat("blocks.", index, ".attn.");
    for (const char* ending : {".weight", ".bias"}) {
      split_rows(tensors, concat(attention, "qkv", ending), attention,
                 {{"q", config.width}, {"k", config.width}, {"v", config.width}}, ending);
    }
  }
  return {origin, std::move(tensors), config};
}

}  // namespace

StoredVision read_dinov2(const fs::path& folder) {
  const nlohmann::json config = read_json(folder / "config.json");
  const TensorTable tensors = read_weights(folder, ComponentKind::language_model);
  return blaming(folder, [&] {
    if (config.value("model_type", "") != "dinov2" || config.value("use_swiglu_ffn", false))
      throw InputError("is not the small, base or large DINOv2.");
    const Prefixes names = {{"embeddings.cls_token", "cls_token"},
                            {"embeddings.position_embeddings", "pos_embed"},
                            {"embeddings.patch_embeddings.projection", "patch_embed.proj"},
                            {"layernorm", "norm"}};
    const Prefixes of_a_block = {
        {"attention.attention.query", "attn.q"}, {"attention.attention.key", "attn.k"},
        {"attention.attention.value", "attn.v"}, {"attention.output.dense", "attn.proj"},
        {"layer_scale1.lambda1", "ls1.gamma"},   {"layer_scale2.lambda1", "ls2.gamma"}};
    return measured_vision(folder, with_timm_names(tensors, names, "encoder.layer.", of_a_block),
                           {.heads = config.value("num_attention_heads", 12),
                            .norm_epsilon = config.value("layer_norm_eps", 1e-6),
                            .tanh_gelu = is_tanh_gelu(config.value("hidden_act", "gelu"))});
  });
}

StoredVision siglip_tower(const fs::path& origin, const nlohmann::json& config, const TensorTable& tensors) {
  return blaming(origin, [&] {
    const Prefixes names = {{"embeddings.position_embedding.weight", "pos_embed"},
                            {"embeddings.patch_embedding", "patch_embed.proj"},
                            {"post_layernorm", "norm"}};
    const Prefixes of_a_block = {{"self_attn.q_proj", "attn.q"}, {"self_attn.k_proj", "attn.k"},
                                 {"self_attn.v_proj", "attn.v"}, {"self_attn.out_proj", "attn.proj"},
                                 {"layer_norm1", "norm1"},       {"layer_norm2", "norm2"}};
    return measured_vision(origin, with_timm_names(tensors, names, "encoder.layers.", of_a_block),
                           {.heads = config.value("num_attention_heads", 16),
                            .norm_epsilon = config.value("layer_norm_eps", 1e-6),
                            .tanh_gelu = is_tanh_gelu(config.value("hidden_act", "gelu_pytorch_tanh"))});
  });
}

StoredVision qwen3_vl_tower(const fs::path& origin, const nlohmann::json& config,
                            const TensorTable& tensors) {
  return blaming(origin, [&] {
    const Prefixes of_a_block = {{"mlp.linear_fc1", "mlp.fc1"}, {"mlp.linear_fc2", "mlp.fc2"}};
    const nlohmann::json::json_pointer theta("/rope_parameters/rope_theta");
    return measured_vision(
        origin, with_timm_names(tensors, {{"pos_embed.weight", "pos_embed"}}, "blocks.", of_a_block),
        {.heads = config.value("num_heads", 16),
         .resampling = PositionResampling::bilinear_aligned,
         .rope_theta = config.value(theta, 10000.0),
         .tanh_gelu = is_tanh_gelu(config.value("hidden_act", "gelu_pytorch_tanh")),
         .final_norm = false});
  });
}

StoredVision timm_vit(const fs::path& origin, const nlohmann::json& arguments, const TensorTable& tensors) {
  return blaming(origin, [&] {
    // timm's usual heads are 64 wide.
    const std::int64_t usual_heads = side_of(tensors, "patch_embed.proj.weight", 0) / 64;
    return measured_vision(origin, tensors,
                           {.heads = arguments.value("num_heads", usual_heads),
                            .tanh_gelu = is_tanh_gelu(arguments.value("act_layer", "gelu")),
                            .final_norm = tensors.contains("norm.weight")});
  });
}

}  // namespace halftune
