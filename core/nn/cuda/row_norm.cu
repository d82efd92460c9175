// A residual sum, and a LayerNorm or an RMSNorm of it with a modulation. A thread usually has one pack of its
// row, which stays in registers. Those of a wider row are read again, from the cache.
#include "nn/cuda/row_norm.h"
#include "nn/cuda/rows.cuh"

namespace halftune::cuda {

struct NormedRow {
  __device__ explicit NormedRow(const RowNormShared& norm)
      : index(blockIdx.x * (blockDim.x / norm.lanes) + threadIdx.x / norm.lanes),
        exists(index < norm.examples * norm.rows),
        lanes(norm.lanes),
        span(lanes * pack_size),
        rereads(norm.width > span),
        share(1 / static_cast<float>(norm.width)),
        first(Cursor{index / norm.rows, index % norm.rows, 0, exists ? norm.width : 0}.moved(
            static_cast<int>(threadIdx.x % lanes) * pack_size)) {}

  __device__ float mean_of(float sum) const {
    return share * (lanes > warp_size ? over_block(sum) : over_warp(sum, lanes));
  }

  __device__ void write(Pointer<RowMoments> all, RowMoments own) const {
    if (all && exists && first.column == 0) all[index] = own;
  }

  unsigned index;
  bool exists;
  int lanes, span;
  bool rereads;
  float share;
  Cursor first;
};

// Multiplies by offset + factor, if there is one.
__device__ inline void scale_by(Pack& values, Cursor at, const Rows& factor, float offset) {
  if (!factor) return;
  const Pack own = *at.fetch(factor);
  HALFTUNE_EACH(each) values[each] *= offset + own[each];
}

__device__ inline void shift_by(Pack& values, Cursor at, const Rows& term) {
  if (!term) return;
  const Pack own = *at.fetch(term);
  HALFTUNE_EACH(each) values[each] += own[each];
}

HALFTUNE_KERNEL(row_norm, RowNormArguments) {
  const NormedRow row(given.norm);
  auto stream = row.first.fetch(given.stream);
  auto update = row.first.fetch(given.update);
  float update_factor = 1;
  if (given.norm.update_moments) {
    float squares = 0;
    for (Cursor at = row.first; at.left > 0; at = at.moved(row.span)) {
      if (row.rereads) update = at.fetch(given.update);
      const Pack change = *update;
      squares += dot(change, change);
    }
    update_factor = rsqrtf(row.mean_of(squares) + given.update_epsilon);
    row.write(given.norm.update_moments, {0, update_factor});
  }

  Pack values{};
  float total = 0;
  for (Cursor at = row.first; at.left > 0; at = at.moved(row.span)) {
    if (row.rereads) {
      stream = at.fetch(given.stream);
      update = at.fetch(given.update);
    }
    values = *stream;
    if (given.update) {
      Pack change = *update;
      HALFTUNE_EACH(each) change[each] *= update_factor;
      scale_by(change, at, given.norm.gate, 0);
      HALFTUNE_EACH(each) values[each] = rounded(values[each] + change[each], given.sum.array.type);
      at.store(given.sum, values);
    }
    total += given.norm.centred ? sum_of(values) : dot(values, values);
  }
  if (!given.output) return;

  float mean = 0;
  if (given.norm.centred) {
    mean = row.mean_of(total);
    total = 0;
    for (Cursor at = row.first; at.left > 0; at = at.moved(row.span)) {
      if (row.rereads) values = *at.fetch(given.sum);
      HALFTUNE_EACH(each) total += each < at.left ? (values[each] - mean) * (values[each] - mean) : 0;
    }
  }
  const float factor = rsqrtf(row.mean_of(total) + given.epsilon);
  row.write(given.norm.moments, {mean, factor});

  for (Cursor at = row.first; at.left > 0; at = at.moved(row.span)) {
    if (row.rereads) values = *at.fetch(given.sum);
    HALFTUNE_EACH(each) values[each] = (values[each] - mean) * factor;
    at.store(given.unit, values);
    scale_by(values, at, given.norm.weight, given.norm.weight_offset);
    shift_by(values, at, given.bias);
    scale_by(values, at, given.norm.scale, 1);
    shift_by(values, at, given.shift);
    at.store(given.output, values);
  }
}

HALFTUNE_KERNEL(row_norm_backward, RowNormBackwardArguments) {
  const NormedRow row(given.norm);
  const RowMoments moments = given.for_output && row.exists ? given.norm.moments[row.index] : RowMoments{};
  Pack unit{};
  Pack gradient{};  // the unit's
  const auto read = [&](Cursor at) {
    const auto kept = at.fetch(given.kept);
    const auto for_output = at.fetch(given.for_output);
    unit = *kept;
    if (!given.is_unit) {
      HALFTUNE_EACH(each) unit[each] = (unit[each] - moments.mean) * moments.factor;
    }
    gradient = *for_output;
    scale_by(gradient, at, given.norm.weight, given.norm.weight_offset);
    scale_by(gradient, at, given.norm.scale, 1);
  };

  auto for_sum = row.first.fetch(given.for_sum);
  float mean = 0;
  float along = 0;
  if (given.for_output) {
    for (Cursor at = row.first; at.left > 0; at = at.moved(row.span)) {
      read(at);
      mean += sum_of(gradient);
      along += dot(gradient, unit);
    }
    mean = given.norm.centred ? row.mean_of(mean) : 0;
    along = row.mean_of(along);
  }

  Pack total{};
  float along_update = 0;
  for (Cursor at = row.first; at.left > 0; at = at.moved(row.span)) {
    if (row.rereads) {
      for_sum = at.fetch(given.for_sum);
      read(at);
    }
    total = *for_sum;
    HALFTUNE_EACH(each) total[each] += (gradient[each] - mean - unit[each] * along) * moments.factor;
    at.store(given.for_stream, total);
    scale_by(total, at, given.norm.gate, 0);
    if (given.update) {
      unit = *at.fetch(given.update);
      along_update += dot(total, unit);
    } else {
      at.store(given.for_update, total);
    }
  }
  if (!given.update) return;

  const float factor = row.exists ? given.norm.update_moments[row.index].factor : 0;
  along_update = row.mean_of(along_update) * factor;
  for (Cursor at = row.first; at.left > 0; at = at.moved(row.span)) {
    if (row.rereads) {
      unit = *at.fetch(given.update);
      total = *at.fetch(given.for_stream ? given.for_stream : given.for_sum);
      scale_by(total, at, given.norm.gate, 0);
    }
    HALFTUNE_EACH(each) total[each] = (total[each] - unit[each] * factor * along_update) * factor;
    at.store(given.for_update, total);
  }
}

HALFTUNE_KERNEL(row_norm_sums, RowNormSumsArguments) {
  const PixelChunk chunk(given.into);
  Pack plain{};
  Pack along{};
  for (int step = 0; step < chunk.steps(); ++step) {
    const Cursor at = chunk.at(step);
    const auto fetched_gradient = at.fetch(given.gradient);
    const auto fetched_operand = at.fetch(given.operand);
    const RowMoments moments = given.moments && at.left > 0
                                   ? given.moments[Index{at.example} * given.into.pixels + at.row]
                                   : RowMoments{0, 1};
    const Pack gradient = *fetched_gradient;
    const Pack operand = *fetched_operand;
    HALFTUNE_EACH(each) {
      plain[each] += gradient[each];
      along[each] += gradient[each] * (operand[each] - moments.mean) * moments.factor;
    }
  }
  chunk.finish(plain, along);
}

}  // namespace halftune::cuda
