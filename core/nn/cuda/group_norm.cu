// GroupNorm of a map with an offset for each channel, and then SiLU. The map is channels-last or planar.
#include "nn/cuda/group_norm.h"
#include "nn/cuda/rows.cuh"

namespace halftune::cuda {

// What a row of channels has for the pack's values.
__device__ inline Pack of_channels(const Rows& row, Cursor at, bool planar) {
  return planar ? repeated(load(row.array, at.example * row.example_stride + at.row)) : *at.fetch(row);
}

struct ChannelTerms {
  __device__ ChannelTerms(const GroupNormArguments& given, Cursor at)
      : centre(of_channels(given.centre, at, given.by_channel.planar)),
        factor(of_channels(given.factor, at, given.by_channel.planar)),
        weight(of_channels(given.weight, at, given.by_channel.planar)),
        bias(of_channels(given.bias, at, given.by_channel.planar)) {}

  __device__ Pack unit_of(Pack values) const {
    HALFTUNE_EACH(each) values[each] = (values[each] - centre[each]) * factor[each];
    return values;
  }

  __device__ Pack before_silu(Pack gradient, const Pack& unit) const {
    HALFTUNE_EACH(each) {
      const float input = unit[each] * weight[each] + bias[each];
      const float below = sigmoid(input);
      gradient[each] *= below * (1 + input * (1 - below));
    }
    return gradient;
  }

  Pack centre, factor, weight, bias;
};

// The sums are of distances from the chunk's first pixel, so that a large mean cancels nothing.
HALFTUNE_KERNEL(group_norm_sums, GroupNormArguments) {
  const PixelChunk chunk(given.by_channel);
  const Pack origin = given.by_channel.planar ? repeated(load(given.map.array, chunk.start().in(given.map)))
                                              : *chunk.start().fetch(given.map);
  Pack distances{};
  Pack squares{};
  const auto add = [&](const Pack& values, int left) {
    HALFTUNE_EACH(each) {
      const float distance = each < left ? values[each] - origin[each] : 0;
      distances[each] += distance;
      squares[each] += distance * distance;
    }
  };
  for (int step = 0; step < chunk.steps(); step += 2) {
    const Cursor at[] = {chunk.at(step), chunk.at(step + 1)};
    const Cursor::Fetched fetched[] = {at[0].fetch(given.map), at[1].fetch(given.map)};
    add(*fetched[0], at[0].left);
    add(*fetched[1], at[1].left);
  }
  chunk.finish(distances, squares);
}

HALFTUNE_KERNEL(group_norm_gradient_sums, GroupNormArguments) {
  const PixelChunk chunk(given.by_channel);
  const ChannelTerms terms(given, chunk.start());
  Pack plain{};
  Pack along{};
  for (int step = 0; step < chunk.steps(); ++step) {
    const auto map = chunk.at(step).fetch(given.map);
    const auto for_output = chunk.at(step).fetch(given.for_output);
    const Pack unit = terms.unit_of(*map);
    const Pack gradient = given.silu ? terms.before_silu(*for_output, unit) : *for_output;
    HALFTUNE_EACH(each) {
      plain[each] += gradient[each];
      along[each] += gradient[each] * unit[each];
    }
  }
  chunk.finish(plain, along);
}

// A block for each group of each example.
HALFTUNE_KERNEL(group_norm_statistics, GroupNormArguments) {
  const ChannelSums sums = given.by_channel;
  const unsigned groups = sums.channels / given.group_size;
  const unsigned example = blockIdx.x / groups;
  const int first_channel = static_cast<int>(blockIdx.x % groups) * given.group_size;
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  const auto place = [&](const Rows& row, int channel) { return example * row.example_stride + channel; };
  const auto value = [&](const Rows& row, int channel) {
    return row ? load(row.array, place(row, channel)) : 0;
  };

  struct Part {
    int channel, first_pixel;
    float count, first, second;
  };
  // Over the group's values, given a term for each chunk of each channel.
  const auto mean_of = [&](const auto& term) {
    float total = 0;
    for (int index = thread; index < sums.chunks * given.group_size; index += threads) {
      const int channel = first_channel + index % given.group_size;
      const int chunk = index / given.group_size;
      const Pointer<float> own =
          sums.sums + ((Index{example} * sums.chunks + chunk) * 2 * sums.channels + channel);
      const int count = least(sums.chunk, sums.pixels - chunk * sums.chunk);
      total += term(Part{channel, chunk * sums.chunk, static_cast<float>(count), own[0], own[sums.channels]});
    }
    return over_block(total) / (static_cast<float>(sums.pixels) * static_cast<float>(given.group_size));
  };

  if (given.for_output) {
    const float mean = mean_of([&](Part part) { return part.first * value(given.weight, part.channel); });
    const float along = mean_of([&](Part part) { return part.second * value(given.weight, part.channel); });
    for (int channel = first_channel + thread; channel < first_channel + given.group_size;
         channel += threads) {
      store(given.mean.array, place(given.mean, channel), mean);
      store(given.along.array, place(given.along, channel), along);
    }
    return;
  }
  // From the part's own mean to another.
  const auto distance = [&](Part part, float from) {
    const Index origin = sums.planar ? part.channel * given.map.row_stride + part.first_pixel
                                     : part.first_pixel * given.map.row_stride + part.channel;
    return load(given.map.array, example * given.map.example_stride + origin) - from +
           value(given.offset, part.channel) + part.first / part.count;
  };
  const float mean = mean_of([&](Part part) { return part.count * distance(part, 0); });
  const float variance = mean_of([&](Part part) {
    const float apart = distance(part, mean);
    return part.second - part.first * (part.first / part.count) + part.count * apart * apart;
  });
  for (int channel = first_channel + thread; channel < first_channel + given.group_size; channel += threads) {
    store(given.centre.array, place(given.centre, channel), mean - value(given.offset, channel));
    store(given.factor.array, place(given.factor, channel),
          rsqrtf((variance < 0 ? 0 : variance) + given.epsilon));
  }
}

__device__ inline Cursor own_pack_of(const ChannelSums& shape) {
  const int width = shape.planar ? shape.pixels : shape.channels;
  const unsigned rows = shape.planar ? shape.channels : shape.pixels;
  const PackPlace place = pack_at(thread_index(), width);
  const auto row = static_cast<unsigned>(place.row);
  return {row / rows, row % rows, place.column, width - place.column};
}

HALFTUNE_KERNEL(group_norm_apply, GroupNormArguments) {
  if (thread_index() >= given.packs) return;
  const Cursor at = own_pack_of(given.by_channel);
  const auto map = at.fetch(given.map);
  const ChannelTerms terms(given, at);
  Pack values = terms.unit_of(*map);
  HALFTUNE_EACH(each) values[each] = values[each] * terms.weight[each] + terms.bias[each];
  if (given.silu) {
    HALFTUNE_EACH(each) values[each] *= sigmoid(values[each]);
  }
  at.store(given.result, values);
}

HALFTUNE_KERNEL(group_norm_backward, GroupNormArguments) {
  if (thread_index() >= given.packs) return;
  const Cursor at = own_pack_of(given.by_channel);
  const auto map = at.fetch(given.map);
  const auto for_output = at.fetch(given.for_output);
  const ChannelTerms terms(given, at);
  const Pack unit = terms.unit_of(*map);
  Pack gradient = given.silu ? terms.before_silu(*for_output, unit) : *for_output;
  const Pack mean = of_channels(given.mean, at, given.by_channel.planar);
  const Pack along = of_channels(given.along, at, given.by_channel.planar);
  HALFTUNE_EACH(each) {
    gradient[each] =
        (gradient[each] * terms.weight[each] - mean[each] - unit[each] * along[each]) * terms.factor[each];
  }
  at.store(given.result, gradient);
}

}  // namespace halftune::cuda
