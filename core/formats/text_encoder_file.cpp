#include "formats/text_encoder_file.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/bounded_json.h"
#include "formats/language_config_file.h"
#include "formats/language_model.h"
#include "formats/model_layout.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

constexpr std::int64_t qwen_tokens = 151'669, qwen_table_rows = 151'936;
constexpr const char* encoder_remedy =
    "Set model.text_encoder to the text encoder that the model was made with.";

// A block's modules, as transformers and llama.cpp call them.
constexpr std::array<std::pair<std::string_view, std::string_view>, 11> encoder_block_modules = {{
    {"input_layernorm", "attn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
}};

std::string name_from_llama_cpp(const std::string& name) {
  if (name == "token_embd.weight") return "embed_tokens.weight";
  if (name == "output_norm.weight") return "norm.weight";
  const std::vector<std::string> parts = split(name, '.');
  if (parts.size() != 4 || parts[0] != "blk") return name;
  const auto* module =
      std::ranges::find(encoder_block_modules, parts[2], [](const auto& at) { return at.second; });
  return concat("layers.", parts[1], ".", module == encoder_block_modules.end() ? parts[2] : module->first,
                ".", parts[3]);
}

// Those of the decoder, with no prefix. Empty if there is none.
TensorTable decoder_tensors(const TensorTable& all) {
  TensorTable own;
  if (all.contains("token_embd.weight")) {
    for (const auto& [name, tensor] : all) own[name_from_llama_cpp(name)] = tensor;
    return own;
  }
  constexpr std::string_view marker = "layers.0.self_attn.q_norm.weight";
  const auto found =
      std::ranges::find_if(all, [&](const auto& entry) { return entry.first.ends_with(marker); });
  if (found == all.end()) return own;
  own = tensors_under(all, found->first.substr(0, found->first.size() - marker.size()));
  // Tied embeddings may be stored under either name.
  if (const auto head = all.find("lm_head.weight"); head != all.end())
    own.try_emplace("embed_tokens.weight", head->second);
  return own;
}

// 0 if the tensor is absent, or has another number of axes.
std::int64_t leading_extent(const TensorTable& tensors, const std::string& module, std::size_t axes) {
  const auto found = tensors.find(module + ".weight");
  return found != tensors.end() && found->second.shape.size() == axes ? found->second.shape.front() : 0;
}

std::string block_prefix(std::int64_t index) { return concat("layers.", index, "."); }

// Unset unless the first block has just Qwen3's modules, and the vocabulary has room for so many tokens.
std::optional<LanguageConfig> config_from_shapes(const TensorTable& tensors, double rope_theta,
                                                 std::int64_t tokens = qwen_tokens) {
  const TensorTable block = tensors_under(tensors, block_prefix(0));
  const auto is_present = [&](const auto& module) { return block.contains(concat(module.first, ".weight")); };
  const auto is_weight = [](const auto& entry) { return entry.first.ends_with(".weight"); };
  if (!std::ranges::all_of(encoder_block_modules, is_present) ||
      std::ranges::count_if(block, is_weight) != std::ssize(encoder_block_modules))
    return std::nullopt;
  LanguageConfig config{.vocabulary = leading_extent(tensors, "embed_tokens", 2),
                        .width = leading_extent(block, "input_layernorm", 1)};
  const std::int64_t head_width = leading_extent(block, "self_attn.q_norm", 1);
  if (config.vocabulary < tokens || head_width == 0 || head_width % 2 != 0) return std::nullopt;
  const AttentionConfig attention{.heads = leading_extent(block, "self_attn.q_proj", 2) / head_width,
                                  .key_heads = leading_extent(block, "self_attn.k_proj", 2) / head_width,
                                  .head_width = head_width,
                                  .rope = {.theta = rope_theta},
                                  .head_norms = true};
  if (attention.heads == 0 || attention.key_heads == 0 || attention.heads % attention.key_heads != 0)
    return std::nullopt;
  while (has_prefix(tensors, block_prefix(std::ssize(config.blocks))))
    config.blocks.push_back({attention, leading_extent(block, "mlp.gate_proj", 2)});
  return config;
}

std::string gguf_architecture(const Metadata& metadata) {
  const auto found = metadata.find("general.architecture");
  return found == metadata.end() ? "" : found->second;
}

void read_gguf_number(const Metadata& metadata, const char* key, double& value) {
  const auto found = metadata.find(concat(gguf_architecture(metadata), ".", key));
  if (found == metadata.end()) return;
  const std::string& text = found->second;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc() ||
      !std::isfinite(value) || value <= 0)
    throw InputError(found->first, " is out of range. Download the file again.");
}

[[noreturn]] void refuse_text_encoder(const fs::path& path) {
  throw InputError(path.string(), ": is not a Qwen3 or Qwen3-VL text encoder. ", encoder_remedy);
}

void read_encoder_file(StoredComponent<LanguageConfig>& encoder, const TensorFile& file, double rope_theta) {
  encoder.tensors = decoder_tensors(blaming(encoder.origin, [&] { return with_scales(file); }));
  const std::optional<LanguageConfig> config = config_from_shapes(encoder.tensors, rope_theta);
  if (!config) refuse_text_encoder(encoder.origin);
  encoder.config = *config;
  blaming(encoder.origin, [&] {
    for (BlockConfig& block : encoder.config.blocks)
      read_gguf_number(file.metadata, "rope.freq_base", block.attention()->rope.theta);
    read_gguf_number(file.metadata, "attention.layer_norm_rms_epsilon", encoder.config.norm_epsilon);
  });
}

void read_encoder_folder(StoredComponent<LanguageConfig>& encoder, double rope_theta) {
  const fs::path path = encoder.origin / "config.json";
  const nlohmann::json whole = read_json(path);
  const std::set<nlohmann::json> types = {"qwen3", "qwen3_vl", "qwen3_vl_text"};
  if (!whole.contains("model_type") || !types.contains(whole["model_type"]))
    refuse_text_encoder(encoder.origin);
  blaming(path, [&] {
    nlohmann::json config = whole.value("text_config", whole);
    if (!config.contains("rope_theta")) config["rope_theta"] = rope_theta;
    // With no images, all three axes of a position are the same.
    for (const char* key : {"rope_scaling", "rope_parameters"}) {
      if (!config[key].is_object()) continue;
      config[key].erase("mrope_section");
      config[key].erase("mrope_interleaved");
    }
    const DecoderTraits traits{.head_width = 128, .reads_attention_bias = true, .head_norms = true};
    if (config.value("use_sliding_window", false)) throw InputError("has a sliding window. ", encoder_remedy);
    encoder.config = read_language_config(config, traits);
    encoder.warnings = review_language_config(path, config, traits);
  });
  encoder.tensors = decoder_tensors(read_weights(encoder.origin, ComponentKind::text_encoder));
  // A folder may come with a smaller tokenizer of its own.
  if (!config_from_shapes(encoder.tensors, rope_theta, /*tokens=*/1)) refuse_text_encoder(encoder.origin);
}

}  // namespace

std::optional<TextEncoderFacts> text_encoder_facts(const TensorFile& file) {
  const TensorTable tensors = decoder_tensors(file.tensors);
  const std::optional<LanguageConfig> config = config_from_shapes(tensors, 1);
  if (!config) return std::nullopt;
  const auto shows_vision = [](const auto& entry) {
    return entry.first.find("visual.") != std::string::npos ||
           entry.first.find("language_model.") != std::string::npos;
  };
  const std::int64_t blocks = std::ssize(config->blocks);
  const auto follows_gap = [&](const auto& entry) { return leading_number(entry.first) > blocks; };
  return TextEncoderFacts{
      config->width, blocks,
      gguf_architecture(file.metadata) == "qwen3vl" || std::ranges::any_of(file.tensors, shows_vision),
      tensors.contains("norm.weight") &&
          std::ranges::none_of(tensors_under(tensors, "layers."), follows_gap)};
}

StoredComponent<LanguageConfig> open_text_encoder(const fs::path& file_or_folder, double rope_theta,
                                                  std::int64_t blocks_used, bool final_norm,
                                                  const TensorFile* already_read) {
  StoredComponent<LanguageConfig> encoder;
  const bool has_config = fs::is_directory(file_or_folder) || is_transformers_model(file_or_folder);
  encoder.origin = has_config ? transformers_folder(file_or_folder) : file_or_folder;
  if (has_config) {
    read_encoder_folder(encoder, rope_theta);
  } else {
    read_encoder_file(encoder, already_read != nullptr ? *already_read : read_tensor_file(encoder.origin),
                      rope_theta);
  }

  const std::int64_t blocks = std::ssize(encoder.config.blocks);
  const std::int64_t used = blocks_used < 0 ? blocks + 1 + blocks_used : blocks_used;
  if (used < 1 || used > blocks) {
    throw InputError(encoder.origin.string(), ": has ", blocks, " blocks, and the model needs ",
                     std::abs(blocks_used), ". ", encoder_remedy);
  }
  encoder.config.blocks.resize(used);
  std::vector<std::string> kept = {"embed_tokens."};
  if (final_norm) kept.emplace_back("norm.");
  for (std::int64_t index = 0; index < used; ++index) kept.push_back(block_prefix(index));
  std::erase_if(encoder.tensors, [&](const auto& entry) {
    return entry.first.ends_with("rotary_emb.inv_freq") ||
           std::ranges::none_of(kept,
                                [&](const std::string& start) { return entry.first.starts_with(start); });
  });
  return encoder;
}

LanguageConfig text_encoder_config(std::int64_t width, std::int64_t blocks_used, double rope_theta) {
  const bool published = width == 1024 || width == 2560 || width == 4096;
  const AttentionConfig attention{.heads = width == 1024 ? 16
                                           : published   ? 32
                                                         : 4,
                                  .key_heads = published ? 8 : 2,
                                  .head_width = published ? 128 : 16,
                                  .rope = {.theta = rope_theta},
                                  .head_norms = true};
  return {qwen_table_rows, width,
          std::vector(blocks_used, BlockConfig{attention, width == 2560 ? 9728 : 3 * width})};
}

}  // namespace halftune
