#include "formats/language_config.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/config_ledger.h"
#include "formats/model_layout.h"

namespace halftune {
namespace {

using nlohmann::json;

// Null stands for absent in these files.
template <typename Value>
Value stated(const json& config, const char* key, const Value& otherwise) {
  return config.contains(key) && !config[key].is_null() ? config[key].get<Value>() : otherwise;
}

double positive(const json& config, const char* key, double otherwise = 0) {
  constexpr double largest = 1e12;
  const double value = stated(config, key, otherwise);
  if (value > 0 && value < largest) return value;
  throw InputError(key, " is missing or out of range. Download the model again.");
}

std::int64_t count_of(const json& config, const char* key, std::int64_t otherwise = 0,
                      std::int64_t most = 1 << 27) {
  const double value = positive(config, key, static_cast<double>(otherwise));
  if (value == std::floor(value) && value <= static_cast<double>(most)) return std::llround(value);
  throw InputError(key, " is not a whole number up to ", most, ". Download the model again.");
}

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

RopeConfig read_rope(const json& config, double positions) {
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
  if (stated(scaling, "partial_rotary_factor", stated(config, "partial_rotary_factor", 1.0)) != 1) {
    throw InputError("partial_rotary_factor is not supported. Use a model that rotates whole heads.");
  }
  RopeConfig rope{
      .kind = *kind,
      .theta = positive(scaling, "rope_theta", positive(config, "rope_theta", RopeConfig().theta)),
      .original_length = positions};
  if (rope.kind != RopeKind::plain) rope.factor = positive(scaling, "factor");
  if (rope.kind == RopeKind::llama3) {
    rope.original_length = positive(scaling, "original_max_position_embeddings");
    rope.slow_turns = positive(scaling, "low_freq_factor");
    rope.fast_turns = positive(scaling, "high_freq_factor");
  } else if (rope.kind == RopeKind::yarn) {
    rope.original_length = positive(scaling, "original_max_position_embeddings", positions);
    rope.slow_turns = positive(scaling, "beta_slow", rope.slow_turns);
    rope.fast_turns = positive(scaling, "beta_fast", rope.fast_turns);
    rope.whole_bounds = stated(scaling, "truncate", true);
    rope.amplitude = yarn_amplitude(scaling, rope.factor);
  }
  return rope;
}

std::vector<std::int64_t> read_windows(const json& config, SlidingWindow rule) {
  constexpr std::int64_t most_blocks = 1024;
  std::vector<std::int64_t> windows(count_of(config, "num_hidden_layers", 0, most_blocks));
  const bool slides = rule == SlidingWindow::always ||
                      (rule == SlidingWindow::if_switched_on && stated(config, "use_sliding_window", false));
  // Here, null means none.
  if (!slides || config.value("sliding_window", json(0)).is_null()) return windows;
  const std::int64_t window = count_of(config, "sliding_window", 4096);
  const std::int64_t first = rule == SlidingWindow::always ? 0 : stated(config, "max_window_layers", 28);
  const json types = stated(config, "layer_types", json());
  for (std::int64_t block = 0; block < std::ssize(windows); ++block) {
    if (types.is_null() ? block >= first : types.at(block) == "sliding_attention") windows[block] = window;
  }
  return windows;
}

void read_heads(const json& config, std::int64_t usual_width, LanguageConfig& model) {
  model.heads = count_of(config, "num_attention_heads");
  model.key_heads = count_of(config, "num_key_value_heads", model.heads);
  model.head_width = count_of(config, "head_dim", usual_width > 0 ? usual_width : model.width / model.heads);
  if (model.heads % model.key_heads != 0 || model.head_width % 2 != 0) {
    throw InputError("its ", model.heads, " heads of width ", model.head_width, " cannot share ",
                     model.key_heads, " key heads, or be rotated in pairs. Download the model again.");
  }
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

std::string unsupported_decoder(const json& config) {
  if (const std::string name = architecture_name(config); !name.empty() && !name.ends_with("ForCausalLM"))
    return concat("a ", name, ", which does not write text");
  const json packing = config.value("quantization_config", config.value("quantization", json()));
  if (!packing.is_object()) return "";
  return concat("a model quantised by ", packing.value("quant_method", json("an unknown method")).dump());
}

LanguageConfig read_language_config(const json& config, const DecoderTraits& traits) {
  if (const auto activation = stated<std::string>(config, "hidden_act", "silu"); activation != "silu") {
    throw InputError("the activation \"", activation, "\" is not supported. Use a model with silu.");
  }
  const bool biased = traits.reads_attention_bias && stated(config, "attention_bias", false);
  const auto positions = static_cast<double>(count_of(config, "max_position_embeddings", traits.positions));
  LanguageConfig model{.vocabulary = count_of(config, "vocab_size"),
                       .width = count_of(config, "hidden_size"),
                       .hidden_width = count_of(config, "intermediate_size"),
                       .windows = read_windows(config, traits.window),
                       .norm_epsilon = positive(config, "rms_norm_eps", LanguageConfig().norm_epsilon),
                       .projection_bias = biased || traits.projection_bias,
                       .output_bias = biased,
                       .feed_forward_bias = traits.reads_mlp_bias && stated(config, "mlp_bias", false),
                       .head_norms = traits.head_norms,
                       .tied_embeddings = stated(config, "tie_word_embeddings", false),
                       .rope = read_rope(config, positions)};
  read_heads(config, traits.head_width, model);
  // The others state the stretched length.
  const bool stretches = model.rope.kind == RopeKind::dynamic || model.rope.kind == RopeKind::yarn;
  const double stretched = std::min(model.rope.original_length * model.rope.factor, 1e9);
  model.context_length = std::llround(std::max(positions, stretches ? stretched : 0));
  return model;
}

std::vector<std::string> review_language_config(const fs::path& path, const json& config) {
  std::vector<std::string> warnings = review_config(path, config, decoder_keys());
  const std::vector<std::string> unknown =
      unknown_keys(rope_parameters(config),
                   "rope_type type rope_theta partial_rotary_factor factor original_max_position_embeddings "
                   "low_freq_factor high_freq_factor beta_slow beta_fast truncate attention_factor mscale "
                   "mscale_all_dim");
  std::ranges::copy(unknown_key_warnings(path, unknown), std::back_inserter(warnings));
  return warnings;
}

}  // namespace halftune
