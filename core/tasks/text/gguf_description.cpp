#include "tasks/text/gguf_description.h"

#include <ATen/ATen.h>

#include <cmath>
#include <regex>

#include "base/text_encoding.h"
#include "data/text/text_files.h"
#include "formats/public_names.h"
#include "parts/rope.h"
#include "tasks/text/gguf_naming.h"
#include "tasks/text/gguf_tokenizer.h"

namespace halftune {
namespace {

// One number where all blocks agree.
template <typename Size>
GgufValue for_each_block(const LanguageConfig& config, const Size& size_of) {
  std::vector<std::int32_t> sizes;
  sizes.reserve(config.blocks.size());
  for (const BlockConfig& block : config.blocks) sizes.push_back(static_cast<std::int32_t>(size_of(block)));
  return std::ranges::min(sizes) == std::ranges::max(sizes) ? gguf_size(sizes.front()) : sizes;
}

// As far as llama.cpp computes what the model does. Its programs keep to the length that a file states.
std::int64_t faithful_length(const LanguageConfig& config, const GgufArchitecture& architecture,
                             std::vector<std::string>& warnings) {
  std::int64_t length = config.context_length;
  const auto limit = [&](std::int64_t most, const char* lacking) {
    if (most >= length) return;
    length = most;
    warnings.push_back(concat("llama.cpp has no ", lacking,
                              " for this model, so the file limits its context to ", most,
                              " tokens, up to which that changes nothing."));
  };
  for (const BlockConfig& block : config.blocks) {
    const AttentionConfig* attention = block.attention();
    if (attention == nullptr) continue;
    if (attention->window > 0 && !architecture.reads_windows) limit(attention->window, "sliding window");
    if (attention->rope.kind == RopeKind::dynamic)
      limit(std::llround(attention->rope.original_length), "dynamic RoPE scaling");
  }
  return length;
}

GgufMetadata size_keys(const LanguageConfig& config) {
  const AttentionConfig& full = full_attention(config);
  const auto key_heads = [&](const BlockConfig& block) {
    return (block.attention() != nullptr ? *block.attention() : full).key_heads;
  };
  return {{"block_count", gguf_size(std::ssize(config.blocks))},
          {"vocab_size", gguf_size(config.vocabulary)},
          {"embedding_length", gguf_size(config.width)},
          {"feed_forward_length", for_each_block(config, std::mem_fn(&BlockConfig::hidden_width))},
          {"attention.head_count", gguf_size(full.heads)},
          {"attention.head_count_kv", for_each_block(config, key_heads)},
          {"attention.key_length", gguf_size(full.head_width)},
          {"attention.value_length", gguf_size(full.head_width)},
          {"attention.layer_norm_rms_epsilon", static_cast<float>(config.norm_epsilon)},
          {"rope.dimension_count", gguf_size(full.turned_width())},
          {"rope.freq_base", static_cast<float>(full.rope.theta)}};
}

// By how much each pair turns slower than it plainly would. A huge number stops it.
GgufTensor rope_factors(const LanguageConfig& config) {
  const AttentionConfig& attention = full_attention(config);
  AttentionConfig plain = attention;
  plain.rope = {.theta = attention.rope.theta};
  plain.head_width = attention.turned_width();
  const auto speeds = [](const AttentionConfig& of) {
    return rope_angles({.blocks = {{of}}}, {1}, 1).flatten().slice(0, 0, of.turned_width() / 2);
  };
  at::Tensor factors = at::ones({attention.head_width / 2});
  factors.slice(0, 0, plain.head_width / 2) = (speeds(plain) / speeds(attention)).clamp_max(1e30);
  return {.name = "rope_freqs.weight",
          .shape = {factors.size(0)},
          .exact = true,
          .rows_together = factors.size(0),
          .from_rows = [factors](const at::Tensor&) { return factors.clone(); }};
}

void add_rope_scaling(const LanguageConfig& config, const GgufArchitecture& architecture, GgufMetadata& keys,
                      std::vector<GgufTensor>& tensors) {
  const RopeConfig& rope = full_attention(config).rope;
  const RopeConfig usual;
  const bool is_usual_yarn = rope.kind == RopeKind::yarn && rope.factor > 1 && rope.whole_bounds &&
                             rope.slow_turns == usual.slow_turns && rope.fast_turns == usual.fast_turns;
  const bool is_stated = is_usual_yarn || rope.kind == RopeKind::linear;
  const bool is_plain = rope.kind == RopeKind::plain || rope.kind == RopeKind::dynamic;
  double amplitude = rope.amplitude;
  if (architecture.rope_factors == RopeFactors::required || (!is_stated && !is_plain)) {
    if (architecture.rope_factors == RopeFactors::unread) {
      refuse_for_gguf(
          concat("the rope_type \"", name_of(rope.kind), "\"",
                 rope.kind == RopeKind::yarn ? " and its own beta_fast, beta_slow or truncate" : ""));
    }
    tensors.push_back(rope_factors(config));
  } else if (is_stated) {
    keys["rope.scaling.type"] = std::string(name_of(rope.kind));
    keys["rope.scaling.factor"] = static_cast<float>(rope.factor);
    // llama.cpp applies the usual amplitude by itself, unless the architecture has cancelled it.
    if (is_usual_yarn && !keys.contains(yarn_cancelled_key)) amplitude /= 1 + 0.1 * std::log(rope.factor);
  }
  if (rope.kind == RopeKind::yarn || rope.query_growth != 0)
    keys["rope.scaling.original_context_length"] = gguf_size(std::llround(rope.original_length));
  if (static_cast<float>(amplitude) != 1) keys["rope.scaling.attn_factor"] = static_cast<float>(amplitude);
}

GgufTensor described_tensor(const std::string& source, Shape shape, const LanguageConfig& config,
                            const GgufNaming& naming) {
  const bool is_convolution = shape.size() == 3;
  if (is_convolution) shape = {shape[0], shape[2]};
  const bool adds_one =
      config.norms_add_one && source.ends_with("norm.weight") && !source.ends_with("linear_attn.norm.weight");
  // The queries' norm makes up for a scale that llama.cpp does not read.
  double scale = 1;
  if (const auto& fixed = naming.architecture().fixed_score_scale; fixed && source.ends_with("q_norm.weight"))
    scale = *config.first_attention().score_scale / fixed(config);
  const auto from_rows = [=](const at::Tensor& stored) {
    const at::Tensor rows = is_convolution ? stored.flatten(1) : stored;
    if (adds_one) rows.add_(1);
    if (scale != 1) rows.mul_(scale);
    if (source.ends_with("A_log")) rows.exp_().neg_();
    return naming.with_columns_moved(source, naming.with_rows_moved(source, rows));
  };
  return {.name = naming.name_of(source),
          .shape = shape,
          .source = source,
          .exact = shape.size() == 1 || is_convolution,
          .rows_together = naming.moves_rows(source) ? shape.front() : 1,
          .from_rows = from_rows};
}

GgufMetadata general_keys(const TextModel& model, const std::string& name) {
  // llama.cpp takes a model with that in its name for Phi-3, and fails if it lacks that one's tokens.
  const std::regex mistaken("(phi)-?3", std::regex::icase);
  GgufMetadata keys = {{"general.architecture", model.family.gguf->name},
                       {"general.type", std::string("model")},
                       {"general.name", std::regex_replace(name, mistaken, "$1 3")},
                       {"general.base_model.count", gguf_size(1)},
                       {"general.base_model.0.name", public_name(transformers_folder(model.name))}};
  // The base model's licence binds whoever is given the file.
  const std::map<std::string, std::string> card = card_values(model.stored.folder / "README.md");
  for (const std::string key : {"license", "license_name", "license_link"}) {
    if (card.contains(key)) keys["general." + replace_all(key, "_", ".")] = printable_text(card.at(key));
  }
  return keys;
}

}  // namespace

GgufDescription describe_gguf(const TextModel& model, const std::string& name, bool parts_head) {
  const LanguageConfig& config = model.stored.config;
  const GgufNaming naming(gguf_recipe(model));
  const GgufArchitecture& architecture = naming.architecture();
  GgufDescription description{.metadata = general_keys(model, name)};
  try {
    if (config.first_attention().output_bias && !architecture.reads_output_bias)
      refuse_for_gguf("attention_bias");
    GgufMetadata keys = size_keys(config);
    keys.merge(architecture.own_keys(config));
    keys["context_length"] = gguf_size(faithful_length(config, architecture, description.warnings));
    add_rope_scaling(config, architecture, keys, description.tensors);
    for (auto& [key, value] : keys)
      description.metadata[concat(architecture.name, ".", key)] = std::move(value);
    add_gguf_tokenizer(model, description);
  } catch (const InputError& error) {
    throw InputError(model.name.string(), ": ", error.what());
  }
  for (const auto& [source, tensor] : model.shapes)
    description.tensors.push_back(described_tensor(source, tensor.sizes().vec(), config, naming));
  if (const std::string head = concat(head_module, ".weight"); parts_head && !model.shapes.contains(head))
    description.tensors.push_back(described_tensor(head, {config.vocabulary, config.width}, config, naming));
  return description;
}

}  // namespace halftune
