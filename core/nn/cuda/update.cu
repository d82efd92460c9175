// What comes before and after any optimizer: the verdict on the gradients, and the moving average.
#include "nn/cuda/update.cuh"

namespace halftune::cuda {

HALFTUNE_KERNEL(gradient_squares, UpdateArguments) {
  const Chunk chunk(given);
  const float unscale = given.schedule[0].unscale;
  float sum = 0;
  if (chunk.gradients) {
    chunk.each_spot([&](Spot spot) {
      const Pack gradient = spot.read(chunk.gradients);
      HALFTUNE_EACH(each) sum += gradient[each] * unscale * (gradient[each] * unscale);
    });
  }
  leave_chunk_sum(given, 0, sum);
}

// One block.
HALFTUNE_KERNEL(judge_gradients, UpdateArguments) {
  const float norm = sqrtf(static_cast<float>(total_of(given.chunk_sums, given.chunks)));
  if (threadIdx.x != 0) return;
  const UpdateSchedule schedule = given.schedule[0];
  UpdateFigures& figures = given.figures[0];
  const bool misled = schedule.presumes && figures.hopeless != 0;
  const bool hopeless = misled || !is_finite(given.loss[0]) || (!is_finite(norm) && schedule.unscale >= 1);
  figures.norm = norm;
  figures.hopeless = hopeless ? 1 : 0;
  figures.skipped = hopeless || !is_finite(norm) ? 1 : 0;
  figures.effective_rate =
      static_cast<float>(schedule.learning_rate * (given.distance ? given.distance[0] : 1));
  const float clip = given.clip_norm > 0 ? fminf(given.clip_norm / (norm + 1e-6F), 1) : 1;
  figures.gradient_factor = schedule.unscale * clip;
}

HALFTUNE_KERNEL(moving_average, UpdateArguments) {
  const Chunk chunk(given);
  if (chunk.figures.skipped != 0) return;
  const Pointer<float> averages = given.averages[chunk.row];
  const float weight = given.schedule[0].average_weight;
  chunk.each_spot([&](Spot spot) {
    const Pack values = spot.read(chunk.tensor.values);
    Pack average = spot.read(averages);
    HALFTUNE_EACH(each) average[each] = between(average[each], values[each], weight);
    spot.write(averages, average);
  });
}

}  // namespace halftune::cuda
