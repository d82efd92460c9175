#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/choices.h"
#include "formats/delta_net_config.h"
#include "formats/gate_activation.h"

// The record that shapes a decoder.
namespace halftune {

enum class RopeKind { plain, linear, dynamic, yarn, llama3, proportional };
constexpr auto spellings(RopeKind) {
  return spelled("default", "linear", "dynamic", "yarn", "llama3", "proportional");
}

// Rotary position embeddings, and how they are stretched over a longer context.
struct RopeConfig {
  RopeKind kind = RopeKind::plain;
  double theta = 10000;
  double factor = 1;
  double original_length = 0;
  // A pair that turns less often in the original length is stretched fully, and one above the other is not.
  double slow_turns = 1;
  double fast_turns = 32;
  bool whole_bounds = true;  // of yarn's ramp
  double amplitude = 1;
  // Of a head. Its first values turn as a narrower head would. If the kind is proportional, its first pairs
  // turn as they would in the whole head.
  double turned_share = 1;
  // Queries are multiplied by 1 + query_growth * ln(1 + floor(position / original_length)).
  double query_growth = 0;

  bool operator==(const RopeConfig&) const = default;
};

struct AttentionConfig {
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t head_width = 0;
  std::int64_t window = 0;  // how many tokens one sees; 0: all before it
  RopeConfig rope;
  std::optional<double> score_scale;  // unset: 1 / sqrt(head_width)
  bool projection_bias = false;       // of queries, keys and values
  bool output_bias = false;
  bool head_norms = false;       // of queries and keys
  bool value_norm = false;       // which has no weight
  bool gated = false;            // in q_proj, each head's query is followed by a gate of its result
  bool values_are_keys = false;  // before their norm and rotation. There is no v_proj.
  // The earlier block whose keys and values it reads. It then has no k_proj, v_proj or k_norm, and nor has
  // any later block.
  std::optional<std::size_t> keys_from;

  // Of the first values of a head, whose two halves are paired.
  std::int64_t turned_width() const {
    if (rope.kind == RopeKind::proportional) return head_width;
    return static_cast<std::int64_t>(rope.turned_share * static_cast<double>(head_width));
  }
};

struct BlockConfig {
  std::variant<AttentionConfig, DeltaNetConfig> mixer;
  std::int64_t hidden_width = 0;

  // One of the two is null.
  AttentionConfig* attention() { return std::get_if<AttentionConfig>(&mixer); }
  const AttentionConfig* attention() const { return std::get_if<AttentionConfig>(&mixer); }
  const DeltaNetConfig* delta_net() const { return std::get_if<DeltaNetConfig>(&mixer); }

  std::optional<std::size_t> keys_from() const {
    return attention() != nullptr ? attention()->keys_from : std::nullopt;
  }
};

struct LanguageConfig {
  std::int64_t vocabulary = 0;
  std::int64_t width = 0;
  std::vector<BlockConfig> blocks;
  std::int64_t context_length = 0;
  double norm_epsilon = 1e-6;
  bool norms_add_one = false;  // to their weights, but for that of a delta-net
  bool output_norms = false;   // of what the mixer and the feed-forward layers add to the sum
  bool block_scalars = false;  // each block ends by multiplying the sum by its layer_scalar
  GateActivation activation = GateActivation::silu;
  bool feed_forward_bias = false;
  bool tied_embeddings = false;
  double embedding_scale = 1;        // which a tied head does not have
  std::int64_t per_layer_width = 0;  // of the embedding that each block has for itself, if any
  double logit_cap = 0;              // above 0: logits are cap * tanh(logit / cap)

  // These two change no result.
  bool host_embeddings = false;  // unless they are tied, they stay in their file, as the per-layer ones do
  bool outgrows_fp16 = false;    // real weights are known to, so passes that have no rescue take care

  // That of the first block which has any. Every model has one.
  const AttentionConfig& first_attention() const {
    auto block = blocks.begin();
    while (block->attention() == nullptr) ++block;
    return *block->attention();
  }
};

}  // namespace halftune
