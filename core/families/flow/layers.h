#pragma once

#include <span>

#include "families/flow/positions.h"
#include "nn/block.h"
#include "nn/layers.h"
#include "parts/sinusoids.h"

// What flow-matching transformers are made of. Tokens are [batch, tokens, width].
namespace halftune::flow {

// Of the sum that runs through the blocks. Real models take it beyond fp16's range.
at::ScalarType stream_dtype(const Weights& weights);

// Every block of a list. The arguments follow its weights into each.
template <typename Module, typename... Arguments>
std::vector<Block<Module>> blocks_of(const Weights& weights, const std::string& list, std::int64_t count,
                                     const Arguments&... arguments) {
  std::vector<Block<Module>> blocks;
  blocks.reserve(count);
  for (std::int64_t index = 0; index < count; ++index)
    blocks.emplace_back(weights.block(list, index), arguments...);
  return blocks;
}

// A modulation's shifts, scales and gates: [batch, count * width] as that many of [batch, 1, width], in fp32.
Tensors modulation_parts(const at::Tensor& all, std::int64_t count);

// Of a layer's input, and of what it adds to the stream.
struct GatedModulation {
  Modulation input;
  at::Tensor gate;
};

// Streams that have a modulation each go through a layer as one, and each adds its part of the result.
void update_together(std::span<Residual> streams, const std::vector<GatedModulation>& modulations,
                     const ModulatedNorm& norm, const Pass& pass,
                     const std::function<at::Tensor(const at::Tensor&)>& layer);
Tensors sums_of(std::span<Residual> streams);

enum class Activation { silu, gelu, tanh_gelu };
at::Tensor activated(const at::Tensor& input, Activation activation);

class Mlp {
 public:
  struct Sizes {
    std::int64_t inputs, hidden, outputs;
  };
  Mlp(const Weights& weights, const std::array<const char*, 2>& names, Sizes sizes, Activation activation,
      Bias bias);
  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;

 private:
  Linear first_, second_;
  Activation activation_;
};

class SwiGlu {
 public:
  // The names of the gate, the values and the result.
  SwiGlu(const Weights& weights, const std::array<const char*, 3>& names, const BlockSizes& sizes);
  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;

 private:
  GatedLinear gated_;
  Linear down_;
};

// The same, with one layer for the gate and the values.
class FusedSwiGlu {
 public:
  FusedSwiGlu(const Weights& weights, const BlockSizes& sizes);
  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;

 private:
  Linear in_, out_;
};

at::Tensor attention_of(const Heads& all, bool causal = false);

struct AttentionNames {
  const char* query = "to_q";
  const char* key = "to_k";
  const char* value = "to_v";
  const char* output = "to_out.0";
  const char* query_norm = "norm_q";
  const char* key_norm = "norm_k";
};

// The norms of the queries' and the keys' heads, which heads_of applies.
class HeadNorms {
 public:
  HeadNorms(const Weights& weights, std::int64_t head_width, double epsilon, const AttentionNames& names = {},
            NormScale scale = NormScale::weight);
  Projections operator()(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                         const Pass& pass) const;

 private:
  RmsNorm query_, key_;
};

// The layers of self-attention. What lies between them is the caller's, since streams may attend together.
class SelfProjections {
 public:
  SelfProjections(const Weights& weights, const BlockSizes& sizes, double epsilon,
                  const AttentionNames& names = {}, NormScale scale = NormScale::weight);
  Projections projections(const at::Tensor& tokens, const Pass& pass) const;
  Heads heads(const at::Tensor& tokens, const Rotation& rotation, const Pass& pass) const {
    return heads_of(projections(tokens, pass), head_width_, rotation);
  }
  at::Tensor output(const at::Tensor& attended, const Pass& pass) const { return output_(attended, pass); }

  // All of it, for one stream.
  at::Tensor operator()(const at::Tensor& tokens, const Rotation& rotation, const Pass& pass) const {
    return output(attention_of(heads(tokens, rotation, pass)), pass);
  }

 private:
  std::int64_t head_width_;
  SlicedLinear qkv_;
  HeadNorms norms_;
  Linear output_;
};

// The same, where keys and values come from other tokens.
class CrossProjections {
 public:
  CrossProjections(const Weights& weights, const BlockSizes& sizes, std::int64_t context_width,
                   double epsilon, const AttentionNames& names = {});
  Heads heads(const at::Tensor& tokens, const at::Tensor& context, const Rotation& rotation,
              const Pass& pass) const;
  at::Tensor output(const at::Tensor& attended, const Pass& pass) const { return output_(attended, pass); }

 private:
  std::int64_t head_width_;
  Linear query_;
  SlicedLinear keys_and_values_;
  HeadNorms norms_;
  Linear output_;
};

}  // namespace halftune::flow
