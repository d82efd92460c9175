#pragma once

#include "nn/ops/row_norm.h"

// From the projections of attention to its operands: heads, their norms, and rotary positions.
namespace halftune {

// Which two values of a head turn together: one from each half, or neighbours.
enum class Pairing { halves, neighbours };

// For each token, [tokens, 1, width] in fp32. The sine of each pair's first value is negated. Where it is
// narrower than a head, the head's other values stay as they are.
struct Rotation {
  at::Tensor cosines;
  at::Tensor sines;
  Pairing pairing = Pairing::halves;
  at::Tensor query_gains;  // optional: [tokens, 1, 1] in fp32, by which whole queries are multiplied

  Rotation rows(std::int64_t first, std::int64_t count) const;
};

// [batch, tokens, heads * head width], with or without the first axis. It may be columns of a wider product.
struct Projected {
  at::Tensor tokens;
  std::optional<Norm> norm;  // of each head: an RMSNorm with no modulation
};

// The key and the value may both be undefined, and their heads then are too.
struct Projections {
  Projected query, key, value;
};

// Each is [..., tokens, heads, head width]. There may be fewer heads of keys and values.
struct Heads {
  at::Tensor query, key, value;
};

// Queries and keys are turned by the rotation's first rows, if it has any. The backward pass keeps one tensor
// for each norm, and otherwise nothing.
Heads heads_of(Projections stream, std::int64_t head_width, const Rotation& rotation = {});
// Of the first stream's tokens, and then the second's.
Heads heads_of(Projections first, Projections second, std::int64_t head_width, const Rotation& rotation);

}  // namespace halftune
