// The RMSNorm of each head and then rope, for queries, keys and values in one launch.
#include "nn/cuda/heads.h"
#include "nn/cuda/rows.cuh"

namespace halftune::cuda {

struct TwoPacks {
  Pack low, high;
};

// A thread's share of a head.
class HeadShare {
 public:
  __device__ explicit HeadShare(const HeadsArguments& given) : given_(given) {
    int own = 0;
    HALFTUNE_UNROLL for (int index = 1; index < HeadsArguments::most_parts; ++index) {
      if (index < given.part_count && blockIdx.x >= given.parts[index].first_block) own = index;
    }
    part = given.parts[own];
    const unsigned head =
        (blockIdx.x - part.first_block) * (blockDim.x / given.lanes) + threadIdx.x / given.lanes;
    const unsigned token = head / part.heads;
    const int first = static_cast<int>(threadIdx.x % given.lanes) * pack_size;
    const int front_packs = (given.split + pack_size - 1) / pack_size;
    in_front_ = first < given.split;
    const int column = in_front_ ? first : given.front + 2 * (first - front_packs * pack_size);
    const int partner = column + (in_front_ ? given.split : pack_size);
    const bool exists = token < part.examples * part.tokens;
    const int end = !exists ? 0 : in_front_ ? given.front : given.head_width;
    start_ = static_cast<int>(head % part.heads) * given.head_width;
    low_ = {token / part.tokens, token % part.tokens, column,
            (in_front_ ? least(given.split, end) : end) - column};
    high_ = {low_.example, low_.row, partner, end - partner};
  }

  __device__ TwoPacks read(const Rows& rows) const { return read_from(rows, start_); }

  __device__ void write(const TwoPacks& values) const {
    placed(low_, 0, start_).store(part.to, values.low);
    placed(high_, 0, start_).store(part.to, values.high);
  }

  // Over the head. The whole warp calls it.
  __device__ float mean_product(const TwoPacks& first, const TwoPacks& second) const {
    return over_warp(dot(first.low, second.low) + dot(first.high, second.high), given_.lanes) /
           static_cast<float>(given_.head_width);
  }

  __device__ float factor_of(const TwoPacks& input) const {
    return rsqrtf(mean_product(input, input) + part.epsilon);
  }

  __device__ void weigh(TwoPacks& values, float factor) const {
    const TwoPacks weight = read_from(part.weight, 0);
    HALFTUNE_EACH(each) {
      values.low[each] *= factor * (part.weight_offset + weight.low[each]);
      values.high[each] *= factor * (part.weight_offset + weight.high[each]);
    }
  }

  __device__ void turn(TwoPacks& values, float direction) const {
    if (part.first_position < 0) return;
    if (part.gains) {
      const float gain = load(part.gains.array, (low_.row + part.first_position) * part.gains.row_stride);
      HALFTUNE_EACH(each) {
        values.low[each] *= gain;
        values.high[each] *= gain;
      }
    }
    if (!in_front_) return;
    const auto turned = [&](Cursor at, const Pack& own, const Pack& other) {
      const auto fetched_cosines = placed(at, part.first_position, 0).fetch(in_fp32(given_.cosines));
      const Pack sines = *placed(at, part.first_position, 0).fetch(in_fp32(given_.sines));
      Pack result = *fetched_cosines;
      HALFTUNE_EACH(each) {
        result[each] = result[each] * own[each] +
                       direction * sines[each] * (given_.halves ? other[each] : own[each ^ 1]);
      }
      return result;
    };
    values = {turned(low_, values.low, values.high), turned(high_, values.high, values.low)};
  }

  HeadsPart part;

 private:
  // Known to the compiler, the type costs no branches.
  __device__ static Rows in_fp32(Rows rows) {
    rows.array.type = Type::fp32;
    return rows;
  }

  __device__ static Cursor placed(Cursor at, int rows, int columns) {
    return {at.example, at.row + rows, at.column + columns, at.left};
  }

  __device__ TwoPacks read_from(const Rows& rows, int column) const {
    const auto low = placed(low_, 0, column).fetch(rows);
    const auto high = placed(high_, 0, column).fetch(rows);
    return {*low, *high};
  }

  const HeadsArguments& given_;
  bool in_front_;
  int start_;          // of the head in its token
  Cursor low_, high_;  // within the head
};

HALFTUNE_KERNEL(heads_forward, HeadsArguments) {
  const HeadShare share(given);
  TwoPacks values = share.read(share.part.from);
  if (share.part.input) share.weigh(values, share.factor_of(values));
  share.turn(values, 1);
  share.write(values);
}

HALFTUNE_KERNEL(heads_backward, HeadsArguments) {
  const HeadShare share(given);
  TwoPacks gradient = share.read(share.part.from);
  share.turn(gradient, -1);
  if (share.part.input) {
    const TwoPacks input = share.read(share.part.input);
    const float factor = share.factor_of(input);
    share.weigh(gradient, factor);
    const float along = share.mean_product(gradient, input) * factor * factor;
    HALFTUNE_EACH(each) {
      gradient.low[each] -= input.low[each] * along;
      gradient.high[each] -= input.high[each] * along;
    }
  }
  share.write(gradient);
}

}  // namespace halftune::cuda
