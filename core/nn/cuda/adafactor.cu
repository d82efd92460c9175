// Adafactor. The direction is computed twice, for its size and for the update, so that nothing need hold it.
#include "nn/cuda/update.cuh"

namespace halftune::cuda {

HALFTUNE_KERNEL(adafactor_means, UpdateArguments) {
  const LineMeans job = given.line_means[row_of_block(given.line_means, given.line_means_count)];
  const Pointer<float> gradients = given.gradients[job.tensor];
  const UpdateFigures figures = given.figures[0];
  if (!gradients || figures.skipped != 0) return;
  // Neighbouring threads read neighbouring values: of one line if those lie together, or else of several.
  const unsigned lines = update_threads / job.sharing;
  const unsigned own = job.stride == 1 ? threadIdx.x / job.sharing : threadIdx.x % lines;
  const unsigned part = job.stride == 1 ? threadIdx.x % job.sharing : threadIdx.x / lines;
  const auto first = static_cast<unsigned>(blockIdx.x - job.first_block) * lines;
  const unsigned line = first + own;
  const Pointer<float> values = (job.source ? job.source : gradients) +
                                (Index{line / job.stride} * job.length * job.stride + line % job.stride);
  float sum = 0;
  for (unsigned along = part; line < job.lines && along < job.length; along += pack_size * job.sharing) {
    Pack pack;
    HALFTUNE_EACH(each) {
      const unsigned place = along + each * job.sharing;
      pack[each] = place < job.length ? values[Index{place} * job.stride] : 0;
    }
    float near = 0;
    HALFTUNE_EACH(each) {
      const float gradient = pack[each] * figures.gradient_factor;
      near += job.source ? pack[each] : gradient * gradient;
    }
    sum += near;
  }
  const float mean = folded(sum, part * lines + own, lines) / static_cast<float>(job.length);
  if (threadIdx.x >= lines || first + threadIdx.x >= job.lines) return;
  float& target = job.target[first + threadIdx.x];
  target = job.source ? mean : between(target, mean + 1e-30F, given.schedule[0].novelty);
}

__device__ inline Pack adafactor_direction(const Chunk& chunk, Spot spot) {
  const UpdatedTensor& tensor = chunk.tensor;
  const unsigned height = tensor.height;
  const unsigned width = tensor.width;
  unsigned row = static_cast<unsigned>(spot.index) / width;
  unsigned column = static_cast<unsigned>(spot.index) % width;
  Index matrix = 0;
  float row_factor = 0;
  Pack direction = chunk.gradient(spot);
  HALFTUNE_EACH(each) {
    if (each < spot.left) {
      if (each == 0 || column == 0) {
        matrix = row / height;
        float mean = 0;
        if (tensor.row_means) {
          mean = tensor.row_means[matrix];
        } else {
          for (unsigned other = 0; other < height; ++other) mean += tensor.rows[matrix * height + other];
          mean /= static_cast<float>(height);
        }
        row_factor = rsqrtf(tensor.rows[row] / mean);
      }
      direction[each] *= row_factor * rsqrtf(tensor.columns[matrix * width + column]);
      if (++column == width) {
        column = 0;
        ++row;
      }
    }
  }
  return direction;
}

HALFTUNE_KERNEL(adafactor_squares, UpdateArguments) {
  const Chunk chunk(given);
  float sum = 0;
  if (chunk.is_updated()) {
    chunk.each_spot([&](Spot spot) {
      const Pack direction = adafactor_direction(chunk, spot);
      HALFTUNE_EACH(each) sum += direction[each] * direction[each];
    });
  }
  leave_chunk_sum(given, 0, sum);
}

// A block for each tensor.
HALFTUNE_KERNEL(adafactor_sizes, UpdateArguments) {
  const Index count = given.tensors[blockIdx.x].count;
  const double total = total_of(given.chunk_sums + given.tensors[blockIdx.x].first_block,
                                (count + chunk_size - 1) / chunk_size);
  if (threadIdx.x == 0)
    given.direction_sizes[blockIdx.x] = sqrtf(static_cast<float>(total / static_cast<double>(count)));
}

HALFTUNE_KERNEL(adafactor_values, UpdateArguments) {
  const Chunk chunk(given);
  if (!chunk.is_updated()) return;
  const double rate = given.schedule[0].learning_rate * chunk.tensor.rate_factor;
  const auto kept = static_cast<float>(1 - rate * given.weight_decay);
  const float step = static_cast<float>(rate) / fmaxf(given.direction_sizes[chunk.row], 1);
  chunk.each_spot([&](Spot spot) {
    const Pack direction = adafactor_direction(chunk, spot);
    Pack values = spot.read(chunk.tensor.values);
    HALFTUNE_EACH(each) values[each] = values[each] * kept - step * direction[each];
    spot.write(chunk.tensor.values, values);
  });
}

}  // namespace halftune::cuda
