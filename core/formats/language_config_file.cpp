#include "formats/language_config_file.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/config_ledger.h"
#include "formats/model_layout.h"

namespace halftune {
namespace {

using nlohmann::json;

double yarn_amplitude(const json& scaling, double factor) {
  const auto gain = [&](double rate) { return factor <= 1 ? 1 : 1 + 0.1 * rate * std::log(factor); };
  const double above = stated(scaling, "mscale", 0.0);
  const double below = stated(scaling, "mscale_all_dim", 0.0);
  return stated(scaling, "attention_factor", above != 0 && below != 0 ? gain(above) / gain(below) : gain(1));
}

// transformers 5 keeps all of it under the second name.
json rope_parameters(const json& config) {
  const json scaling = stated(config, "rope_scaling", json::object());
  return scaling.empty() ? stated(config, "rope_parameters", json::object()) : scaling;
}

std::int64_t block_count(const json& config) {
  constexpr std::int64_t most_blocks = 1024;
  return stated_count(config, "num_hidden_layers", 0, most_blocks);
}

std::vector<std::int64_t> read_windows(const json& config, SlidingWindow rule) {
  std::vector<std::int64_t> windows(block_count(config));
  const bool slides = rule == SlidingWindow::always ||
                      (rule == SlidingWindow::if_switched_on && stated(config, "use_sliding_window", false));
  // Here, null means none.
  if (!slides || config.value("sliding_window", json(0)).is_null()) return windows;
  const std::int64_t window = stated_count(config, "sliding_window", 4096);
  const std::int64_t first = rule == SlidingWindow::always ? 0 : stated(config, "max_window_layers", 28);
  const json types = stated(config, "layer_types", json());
  for (std::int64_t block = 0; block < std::ssize(windows); ++block) {
    if (types.is_null() ? block >= first : types.at(block) == "sliding_attention") windows[block] = window;
  }
  return windows;
}

AttentionConfig read_attention(const json& config, const DecoderTraits& traits, std::int64_t width) {
  const std::int64_t heads = stated_count(config, "num_attention_heads");
  const bool biased = traits.reads_attention_bias && stated(config, "attention_bias", false);
  AttentionConfig attention{
      .heads = heads,
      .key_heads = stated_count(config, "num_key_value_heads", heads),
      .head_width =
          stated_count(config, "head_dim", traits.head_width > 0 ? traits.head_width : width / heads),
      .projection_bias = biased || traits.projection_bias,
      .output_bias = biased,
      .head_norms = traits.head_norms};
  if (!traits.refine) attention.rope = read_rope(config);
  return attention;
}

void require_usable(const AttentionConfig& attention, const DecoderTraits& traits) {
  const double share = attention.rope.turned_share;
  if (share != 1 && !traits.reads_partial_rotation)
    throw InputError("partial_rotary_factor is not supported. Use a model that rotates whole heads.");
  const std::int64_t turned = attention.turned_width();
  if (attention.heads % attention.key_heads != 0 || attention.head_width % 2 != 0 || share > 1 ||
      turned == 0 || turned % 2 != 0) {
    throw InputError("its ", attention.heads, " heads of width ", attention.head_width, " cannot share ",
                     attention.key_heads, " key heads, or be rotated in pairs. Download the model again.");
  }
}

// Some kinds of rope state the original length, and the others the stretched one.
std::int64_t stretched_length(const RopeConfig& rope) {
  const bool stretches = rope.kind == RopeKind::dynamic || rope.kind == RopeKind::yarn;
  return stretches ? std::llround(std::min(rope.original_length * rope.factor, 1e9)) : 0;
}

GateActivation read_activation(const json& config, const DecoderTraits& traits) {
  const char* key = traits.defaults.contains("hidden_activation") ? "hidden_activation" : "hidden_act";
  const auto usual = stated<std::string>(traits.defaults, key, "silu");
  if (const auto name = stated(config, key, usual); name != usual)
    throw InputError("the activation \"", name, "\" is not supported. Use a model with ", usual, ".");
  return usual == "silu" ? GateActivation::silu : GateActivation::gelu_tanh;
}

json completed_text_config(const json& whole, const DecoderTraits& traits) {
  json config = traits.defaults;
  config.emplace("max_position_embeddings", traits.positions);
  for (const auto& [key, value] : text_config_of(whole).items()) {
    if (!value.is_null() || !config.contains(key)) config[key] = value;
  }
  // The outer class has the head, and its own word on it.
  if (const char* key = "tie_word_embeddings"; &text_config_of(whole) != &whole)
    config[key] = stated(whole, key, traits.multimodal_ties || stated(config, key, false));
  return config;
}

KnownKeys decoder_keys() {
  return {
      "architectures model_type vocab_size hidden_size intermediate_size num_hidden_layers "
      "num_attention_heads "
      "num_key_value_heads head_dim hidden_act rms_norm_eps attention_bias mlp_bias tie_word_embeddings "
      "max_position_embeddings original_max_position_embeddings rope_theta rope_scaling rope_parameters "
      "partial_rotary_factor use_sliding_window sliding_window max_window_layers layer_types eos_token_id",
      concat("pretraining_tp is_llama_config max_sequence_length unsloth_fixed unsloth_version",
             transformers_keys),
      {{"is_causal", true},
       {"rope_interleaved", false},
       {"use_mrope", false},
       {"per_layer_config", json::object()}}};
}

}  // namespace

double stated_positive(const json& config, const char* key, double otherwise) {
  constexpr double largest = 1e12;
  const double value = stated(config, key, otherwise);
  if (value > 0 && value < largest) return value;
  throw InputError(key, " is missing or out of range. Download the model again.");
}

std::int64_t stated_count(const json& config, const char* key, std::int64_t otherwise, std::int64_t most) {
  const double value = stated_positive(config, key, static_cast<double>(otherwise));
  if (value == std::floor(value) && value <= static_cast<double>(most)) return std::llround(value);
  throw InputError(key, " is not a whole number up to ", most, ". Download the model again.");
}

RopeConfig read_rope(const json& config) {
  const auto positions = static_cast<double>(stated_count(config, "max_position_embeddings"));
  json scaling = rope_parameters(config);
  for (const auto& [key, value] : scaling.items()) {
    if (!value.is_object()) continue;
    throw InputError("RoPE parameters for ", key,
                     " alone are not supported. Use a model with one set for all blocks.");
  }
  if (const char* key = "original_max_position_embeddings"; !stated(config, key, json()).is_null())
    scaling[key] = config[key];
  const auto type = stated(scaling, "rope_type", stated<std::string>(scaling, "type", "default"));
  const auto kind = parse_choice<RopeKind>(type);
  if (!kind) {
    throw InputError("the RoPE scaling \"", type, "\" is not supported. Use a model with ",
                     join(spellings(RopeKind{}), ", "), ".");
  }
  RopeConfig rope{.kind = *kind,
                  .theta = stated_positive(scaling, "rope_theta",
                                           stated_positive(config, "rope_theta", RopeConfig().theta)),
                  .original_length = positions,
                  .turned_share = stated_positive(scaling, "partial_rotary_factor",
                                                  stated_positive(config, "partial_rotary_factor", 1))};
  if (rope.kind != RopeKind::plain)
    rope.factor = stated_positive(scaling, "factor", rope.kind == RopeKind::proportional ? 1 : 0);
  if (rope.kind == RopeKind::llama3) {
    rope.original_length = stated_positive(scaling, "original_max_position_embeddings");
    rope.slow_turns = stated_positive(scaling, "low_freq_factor");
    rope.fast_turns = stated_positive(scaling, "high_freq_factor");
  } else if (rope.kind == RopeKind::yarn) {
    rope.original_length = stated_positive(scaling, "original_max_position_embeddings", positions);
    rope.slow_turns = stated_positive(scaling, "beta_slow", rope.slow_turns);
    rope.fast_turns = stated_positive(scaling, "beta_fast", rope.fast_turns);
    rope.whole_bounds = stated(scaling, "truncate", true);
    rope.amplitude = yarn_amplitude(scaling, rope.factor);
  }
  return rope;
}

std::vector<bool> full_attention_blocks(const json& config, const std::string& other, std::int64_t period) {
  std::vector<bool> full(block_count(config));
  const json types = stated(config, "layer_types", json());
  if (!types.is_null() && types.size() != full.size())
    throw InputError("layer_types does not name each of its ", full.size(),
                     " layers. Download the model again.");
  for (std::int64_t block = 0; block < std::ssize(full); ++block) {
    full[block] = types.is_null() ? (block + 1) % period == 0 : types.at(block) == "full_attention";
    if (types.is_null() || full[block] || types.at(block) == other) continue;
    throw InputError("the layer type ", types.at(block).dump(), " is not supported. Use a model with ", other,
                     " and full_attention.");
  }
  return full;
}

const json& text_config_of(const json& config) {
  const auto text = config.find("text_config");
  return text != config.end() && text->is_object() ? *text : config;
}

bool has_experts(const json& config) {
  const json& text = text_config_of(config);
  if (text.contains("enable_moe_block")) return text.at("enable_moe_block") == true;
  const auto counts_several = [&](const char* key) {
    return text.contains(key) && text.at(key).is_number() && text.at(key) > 1;
  };
  return config.value("model_type", json()).dump().find("moe") != std::string::npos ||
         std::ranges::any_of(std::array{"num_experts", "num_local_experts", "n_routed_experts"},
                             counts_several);
}

std::string unsupported_decoder(const json& config) {
  const json& text = text_config_of(config);
  if (has_experts(config))
    return concat("a mixture of experts, of the type ", config.value("model_type", json("unknown")).dump());
  const std::string name = architecture_name(config);
  if (!name.empty() && !name.ends_with("ForCausalLM") &&
      (&text == &config || !name.ends_with("ForConditionalGeneration")))
    return concat("a ", name, ", which does not write text");
  const json packing = config.value("quantization_config", config.value("quantization", json()));
  if (!packing.is_object()) return "";
  const json method = packing.value("quant_method", json("an unknown method"));
  if (method != "fp8") return concat("a model quantised by ", method.dump());
  return packing.value("weight_block_size", json()).is_null() ? "" : "a model quantised to fp8 in blocks";
}

LanguageConfig read_language_config(const json& config, const DecoderTraits& traits) {
  const json text = completed_text_config(config, traits);
  LanguageConfig model;
  model.activation = read_activation(text, traits);
  model.context_length = stated_count(text, "max_position_embeddings");
  model.vocabulary = stated_count(text, "vocab_size");
  model.width = stated_count(text, "hidden_size");
  model.norm_epsilon = stated_positive(text, "rms_norm_eps", model.norm_epsilon);
  model.feed_forward_bias = traits.reads_mlp_bias && stated(text, "mlp_bias", false);
  model.tied_embeddings = stated(text, "tie_word_embeddings", false);
  const std::int64_t hidden_width = stated_count(text, "intermediate_size");
  AttentionConfig attention = read_attention(text, traits, model.width);
  for (const std::int64_t window : read_windows(text, traits.window)) {
    attention.window = window;
    model.blocks.push_back({attention, hidden_width});
  }
  if (traits.refine) traits.refine(text, model);
  if (std::ranges::all_of(model.blocks, &BlockConfig::delta_net))
    throw InputError("none of its layers is full_attention. Download the model again.");
  for (const BlockConfig& block : model.blocks) {
    if (block.attention() == nullptr) continue;
    require_usable(*block.attention(), traits);
    model.context_length = std::max(model.context_length, stretched_length(block.attention()->rope));
  }
  return model;
}

// Beside a text_config, the keys are those of the other media.
std::vector<std::string> review_language_config(const fs::path& path, const json& config,
                                                const DecoderTraits& traits) {
  const json& text = text_config_of(config);
  KnownKeys keys = decoder_keys();
  keys.used += " " + traits.own_keys;
  for (const std::string& key : split(traits.own_keys, ' ')) keys.fixed.erase(key);
  std::vector<std::string> warnings = review_config(path, text, keys);
  const std::string rope_keys = concat(
      "rope_type type rope_theta partial_rotary_factor factor original_max_position_embeddings "
      "low_freq_factor high_freq_factor beta_slow beta_fast truncate attention_factor mscale mscale_all_dim ",
      traits.own_keys);
  // There may be a set for each type of layer.
  const json parameters = rope_parameters(text);
  std::vector<std::string> unknown = unknown_keys(parameters, rope_keys);
  for (const json& set : parameters) {
    if (set.is_object()) std::ranges::copy(unknown_keys(set, rope_keys), std::back_inserter(unknown));
  }
  std::ranges::copy(unknown_key_warnings(path, unknown), std::back_inserter(warnings));
  return warnings;
}

}  // namespace halftune
