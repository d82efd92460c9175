// AdamW, with each tensor's moments in fp32 or in eight bits. A warp's packs share a scale.
#include "nn/cuda/update.cuh"

namespace halftune::cuda {

struct alignas(pack_size) MomentCodes {
  unsigned words[pack_size / 4];
};

__device__ inline Pack decoded_moment(CodedMoment moment, Spot spot, const float* levels) {
  const MomentCodes codes = (moment.codes + spot.index).as<MomentCodes>()[0];
  const float scale = moment.scales[spot.index / coded_length];
  Pack pack;
  HALFTUNE_EACH(each) pack[each] = levels[codes.words[each / 4] >> (each % 4 * 8) & 0xffU] * scale;
  return pack;
}

__device__ inline void encode_moment(CodedMoment moment, Spot spot, const float* borders, const Pack& pack) {
  float scale = 0;
  HALFTUNE_EACH(each) scale = fmaxf(scale, fabsf(pack[each]));
  scale = over_warp(scale, warp_size, Largest{});
  MomentCodes codes{};
  HALFTUNE_EACH(each) {
    const float quotient = pack[each] / scale;
    const float share = is_finite(quotient) ? quotient : 0;
    unsigned below = 0;
    HALFTUNE_UNROLL
    for (unsigned step = level_count / 2; step > 0; step /= 2) {
      if (borders[below + step - 1] < share) below += step;
    }
    codes.words[each / 4] |= below << (each % 4 * 8);
  }
  (moment.codes + spot.index).as<MomentCodes>()[0] = codes;
  if (threadIdx.x % warp_size == 0) moment.scales[spot.index / coded_length] = scale;
}

HALFTUNE_KERNEL(adamw, UpdateArguments) {
  static_assert(level_count == update_threads);
  __shared__ float levels[2][level_count];
  __shared__ float borders[2][level_count];
  const Chunk chunk(given);
  if (!chunk.is_updated()) return;
  const UpdatedTensor& tensor = chunk.tensor;
  const bool coded = !tensor.mean;
  if (coded) {
    for (int moment = 0; moment < 2; ++moment) {
      const Pointer<float> own = given.levels + Index{moment} * level_count;
      levels[moment][threadIdx.x] = own[threadIdx.x];
      borders[moment][threadIdx.x] = (own[threadIdx.x] + own[(threadIdx.x + 1) % level_count]) / 2;
    }
    __syncthreads();
  }
  const UpdateSchedule schedule = given.schedule[0];
  const auto rate = static_cast<float>(schedule.learning_rate) * tensor.rate_factor;
  const float decay = rate * static_cast<float>(given.weight_decay);
  const float step = rate / schedule.mean_correction;
  const auto beta1 = static_cast<float>(given.beta1);
  const auto beta2 = static_cast<float>(given.beta2);
  const auto rest1 = static_cast<float>(1 - given.beta1);
  const auto rest2 = static_cast<float>(1 - given.beta2);
  chunk.each_spot([&](Spot spot) {
    const Pack gradient = chunk.gradient(spot);
    Pack values = spot.read(tensor.values);
    Pack mean = coded ? decoded_moment(tensor.coded_mean, spot, levels[0]) : spot.read(tensor.mean);
    Pack square = coded ? decoded_moment(tensor.coded_square, spot, levels[1]) : spot.read(tensor.square);
    HALFTUNE_EACH(each) {
      mean[each] = beta1 * mean[each] + rest1 * gradient[each];
      square[each] = beta2 * square[each] + rest2 * gradient[each] * gradient[each];
      values[each] -= decay * values[each];
      values[each] -= step * mean[each] / (sqrtf(square[each]) / schedule.root_correction + 1e-8F);
    }
    spot.write(tensor.values, values);
    if (coded) {
      encode_moment(tensor.coded_mean, spot, borders[0], mean);
      encode_moment(tensor.coded_square, spot, borders[1], square);
    } else {
      spot.write(tensor.mean, mean);
      spot.write(tensor.square, square);
    }
  });
}

}  // namespace halftune::cuda
