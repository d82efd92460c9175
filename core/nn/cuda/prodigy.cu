// Prodigy. Between its second and third kernels, processes add up their totals.
#include "nn/cuda/update.cuh"

namespace halftune::cuda {

// An update at the rate of 0, which begins a warm-up, is none to it.
__device__ inline bool prodigy_rests(const UpdateArguments& given) {
  return given.figures[0].skipped != 0 || given.schedule[0].learning_rate == 0;
}

HALFTUNE_KERNEL(prodigy_moments, UpdateArguments) {
  const Chunk chunk(given);
  float alignment = 0;
  float drifted = 0;
  if (chunk.gradients && !prodigy_rests(given)) {
    const UpdatedTensor& tensor = chunk.tensor;
    const double distance = given.distance[0];
    const auto beta1 = static_cast<float>(given.beta1);
    const auto beta2 = static_cast<float>(given.beta2);
    const auto fading = static_cast<float>(sqrt(given.beta2));
    const auto into_mean = static_cast<float>(distance * (1 - given.beta1));
    const auto into_square = static_cast<float>(distance * distance * (1 - given.beta2));
    const auto into_drift = static_cast<float>(distance * distance * (1 / first_distance));
    chunk.each_spot([&](Spot spot) {
      const Pack gradient = chunk.gradient(spot);
      const Pack start = spot.read(tensor.start);
      const Pack values = spot.read(tensor.values);
      Pack mean = spot.read(tensor.mean);
      Pack square = spot.read(tensor.square);
      Pack drift = spot.read(tensor.drift);
      HALFTUNE_EACH(each) {
        alignment += gradient[each] * (start[each] - values[each]);
        mean[each] = beta1 * mean[each] + into_mean * gradient[each];
        square[each] = beta2 * square[each] + into_square * gradient[each] * gradient[each];
        drift[each] = fading * drift[each] + into_drift * gradient[each];
        drifted += fabsf(drift[each]);
      }
      spot.write(tensor.mean, mean);
      spot.write(tensor.square, square);
      spot.write(tensor.drift, drift);
    });
  }
  leave_chunk_sum(given, 0, alignment);
  leave_chunk_sum(given, 1, drifted);
}

// A block for each of the two.
HALFTUNE_KERNEL(prodigy_totals, UpdateArguments) {
  const double total = total_of(given.chunk_sums + blockIdx.x * given.chunks, given.chunks);
  if (threadIdx.x == 0) given.totals[blockIdx.x] = total;
}

// One thread.
HALFTUNE_KERNEL(prodigy_distance, UpdateArguments) {
  if (threadIdx.x != 0 || prodigy_rests(given)) return;
  const double distance = given.distance[0];
  const double count = given.updates[0] + 1;
  const double rate = distance * given.schedule[0].learning_rate * sqrt(1 - pow(given.beta2, count)) /
                      (1 - pow(given.beta1, count));
  // Until some gradient has been other than zero, nothing changes.
  const bool moved = given.totals[1] != 0;
  if (moved) {
    given.alignment[0] =
        given.totals[0] * (distance / first_distance * rate) + sqrt(given.beta2) * given.alignment[0];
    given.distance[0] = fmax(given.prodigy_coefficient * given.alignment[0] / given.totals[1], distance);
    given.updates[0] = count;
  }
  UpdateFigures& figures = given.figures[0];
  figures.prodigy_rate = static_cast<float>(rate);
  figures.prodigy_epsilon = static_cast<float>(given.distance[0] * 1e-8);
  figures.prodigy_kept = moved ? static_cast<float>(1 - rate * given.weight_decay) : 1;
}

HALFTUNE_KERNEL(prodigy_values, UpdateArguments) {
  const Chunk chunk(given);
  if (!chunk.gradients || prodigy_rests(given)) return;
  const UpdateFigures& figures = chunk.figures;
  chunk.each_spot([&](Spot spot) {
    const Pack mean = spot.read(chunk.tensor.mean);
    const Pack square = spot.read(chunk.tensor.square);
    Pack values = spot.read(chunk.tensor.values);
    HALFTUNE_EACH(each) {
      values[each] = values[each] * figures.prodigy_kept -
                     figures.prodigy_rate * (mean[each] / (sqrtf(square[each]) + figures.prodigy_epsilon));
    }
    spot.write(chunk.tensor.values, values);
  });
}

}  // namespace halftune::cuda
