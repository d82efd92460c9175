// What comes before and after the delta rule: the convolution with the norms of queries and keys, and the
// gated norm. A block takes 32 tokens of one head, and a thread one pack.
#include "nn/cuda/delta_rule.cuh"

namespace halftune::cuda {

inline constexpr int delta_row_lanes = delta_width / pack_size;

// This thread's pack, in blocks that start so many tokens apart.
struct HeadPack {
  int head, row, token, column;
  int left;      // none beyond the last token
  Index inside;  // its place in an array of the kernels' own, for the first head

  __device__ HeadPack(const DeltaArguments& given, int block_tokens)
      : head(static_cast<int>(blockIdx.y)),
        row(static_cast<int>(threadIdx.x) / delta_row_lanes),
        token(static_cast<int>(blockIdx.x) * block_tokens + row),
        column(static_cast<int>(threadIdx.x) % delta_row_lanes * pack_size),
        left(token < given.tokens ? pack_size : 0),
        inside(Index{token} * delta_width + column) {}

  __device__ Cursor at(int rows_later = 0) const {
    return {0, static_cast<unsigned>(token + rows_later), head * delta_width + column, left};
  }
};

__device__ inline Array of_head(const DeltaArguments& given, Pointer<unsigned short> all, int head) {
  return {chunk_in(given, all, head, 0).as<char>(), Type::fp16};
}

__device__ inline Pack load_floats(Pointer<float> values, Index index, int left = pack_size) {
  return load_pack({values.as<char>(), Type::fp32}, index, left);
}

// The weights of the input that lies so many tokens back.
__device__ inline Pack tap_of(const DeltaArguments& given, const HeadPack& own, int back) {
  const int channels = (2 * given.key_heads + given.value_heads) * delta_width;
  return load_floats(given.taps, (delta_taps - 1 - back) * channels + own.at().column);
}

struct Convolved {
  Pack values, slopes;  // of the SiLU
  float factor;         // by which the values were normalised
  int place;            // in its text
};

__device__ inline Convolved convolve_pack(const DeltaArguments& given, const HeadPack& own) {
  Convolved result{{}, {}, 1, place_in_text(given, own.token)};
  Cursor::Fetched inputs[delta_taps];
  HALFTUNE_UNROLL for (int back = 0; back < delta_taps; ++back) {
    Cursor at = own.at(given.earlier - back);
    if (back > result.place) at.left = 0;
    inputs[back] = at.fetch(given.inputs.mixed);
  }
  Pack sums{};
  HALFTUNE_UNROLL for (int back = 0; back < delta_taps; ++back) {
    const Pack input = *inputs[back];
    const Pack weights = tap_of(given, own, back);
    HALFTUNE_EACH(each) sums[each] += input[each] * weights[each];
  }
  HALFTUNE_EACH(each) {
    const float open = sigmoid(sums[each]);
    result.values[each] = sums[each] * open;
    result.slopes[each] = open + result.values[each] * (1 - open);
  }
  if (own.head < 2 * given.key_heads)
    result.factor = rsqrtf(over_warp(dot(result.values, result.values), delta_row_lanes) + 1e-6F);
  HALFTUNE_EACH(each) result.values[each] *= result.factor;
  return result;
}

HALFTUNE_KERNEL(delta_convolve, DeltaArguments) {
  const HeadPack own(given, delta_chunk);
  store_pack(of_head(given, given.heads, own.head), own.inside, pack_size, convolve_pack(given, own).values);
}

HALFTUNE_KERNEL(delta_convolve_backward, DeltaArguments) {
  __shared__ float for_sums[pack_size][delta_row_threads];
  __shared__ int places[delta_chunk];
  const HeadPack own(given, delta_backward_rows);
  const int value_head = own.head - 2 * given.key_heads;
  Pack gradient = value_head < 0
                      ? load_floats(chunk_in(given, given.for_heads, own.head, 0), own.inside, own.left)
                      : load_pack(of_head(given, given.for_targets, value_head), own.inside, own.left);
  const Convolved head = convolve_pack(given, own);
  if (value_head < 0) {
    const float along = over_warp(dot(gradient, head.values), delta_row_lanes);
    HALFTUNE_EACH(each) gradient[each] = (gradient[each] - head.values[each] * along) * head.factor;
  } else if (own.left > 0) {
    const DeltaFactors& factors = chunk_in(given, given.factors, value_head, own.token / delta_chunk, 1)[0];
    const float factor = factors.writes[own.token % delta_chunk] * gradient_unit(given, value_head);
    HALFTUNE_EACH(each) gradient[each] *= factor;
  }
  HALFTUNE_EACH(each) for_sums[each][threadIdx.x] = gradient[each] * head.slopes[each];
  if (own.column == 0) places[own.row] = head.place;
  __syncthreads();
  if (own.row >= delta_backward_rows) return;
  Pack sums{};
  HALFTUNE_UNROLL for (int back = 0; back < delta_taps; ++back) {
    if (back > places[own.row + back]) continue;
    const Pack weights = tap_of(given, own, back);
    HALFTUNE_EACH(each) sums[each] += for_sums[each][threadIdx.x + back * delta_row_lanes] * weights[each];
  }
  own.at().store(given.gradients.mixed, sums);
}

// Stores the result. The backward pass stores the gates' gradient, and turns the outputs into theirs.
HALFTUNE_KERNEL(delta_normalise, DeltaArguments) {
  const HeadPack own(given, delta_chunk);
  const Array outputs = of_head(given, given.outputs, own.head);
  const Cursor::Fetched fetched[] = {own.at().fetch(given.inputs.gates),
                                     own.at().fetch(given.gradients.gates ? given.output : Rows())};
  Pack unit = load_pack(outputs, own.inside, own.left);
  const Pack weights = load_floats(given.norm, own.column);
  // Queries of unit length have made the squares too large by the width.
  const float factor =
      rsqrtf(over_warp(dot(unit, unit), delta_row_lanes) / delta_width + given.epsilon * delta_width);
  const Pack gates = *fetched[0];
  const Pack gradient = *fetched[1];
  Pack results, for_unit;
  HALFTUNE_EACH(each) {
    const float open = sigmoid(gates[each]);
    const float gate = gates[each] * open;
    unit[each] *= factor;
    for_unit[each] = gradient[each] * weights[each] * gate;
    results[each] = unit[each] * weights[each] *
                    (given.gradients.gates ? gradient[each] * (open + gate * (1 - open)) : gate);
  }
  if (!given.gradients.gates) return own.at().store(given.output, results);
  own.at().store(given.gradients.gates, results);

  const float along = over_warp(dot(for_unit, unit), delta_row_lanes) / delta_width;
  float peak = 1e-30F;
  HALFTUNE_EACH(each) {
    for_unit[each] = (for_unit[each] - unit[each] * along) * factor;
    peak = fmaxf(peak, fabsf(for_unit[each]));
  }
  peak = over_warp(peak, delta_row_lanes, Largest());
  const float shrink = 1 / peak;
  HALFTUNE_EACH(each) for_unit[each] *= shrink;
  store_pack(outputs, own.inside, pack_size, for_unit);
  if (own.column == 0)
    chunk_in(given, given.factors, own.head, static_cast<int>(blockIdx.x), 1)[0].peaks[own.row] = peak;
}

}  // namespace halftune::cuda
