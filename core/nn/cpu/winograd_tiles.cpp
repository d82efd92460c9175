#include "nn/cpu/winograd_tiles.h"

#include <stdexcept>

#ifdef __x86_64__

#include "nn/cpu/patches.h"

// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays): registers cannot be held in a std::array.
namespace halftune {
namespace {

constexpr std::int64_t tile_side = TiledConvolution::tile_side;
constexpr std::int64_t patch_side = 6;
constexpr std::int64_t patch_area = patch_side * patch_side;
constexpr std::int64_t filter_area = 9;
constexpr std::int64_t filters_across = TiledConvolution::channel_unit;
// Input channels are taken so many at a time. Their transformed filters fit the L2 cache.
constexpr std::int64_t slab_depth = 64;

// From one of the 36 planes to the next. Planes a power of two apart would compete for the same cache sets.
constexpr std::int64_t plane_step(std::int64_t values) { return values | 16; }
constexpr std::int64_t filter_plane = plane_step(slab_depth * filters_across);

// The one-dimensional transforms. Each is applied down the columns, then along the rows.
HALFTUNE_AVX2 inline void spread_input(const __m256* in, std::int64_t step, __m256* out) {
  const __m256 even = in[4 * step] - 4.0F * in[2 * step];
  const __m256 odd = in[3 * step] - 4.0F * in[step];
  const __m256 wide_even = in[4 * step] - in[2 * step];
  const __m256 wide_odd = in[3 * step] - in[step];
  out[0] = 4.0F * in[0] - 5.0F * in[2 * step] + in[4 * step];
  out[1] = even + odd;
  out[2] = even - odd;
  out[3] = wide_even + 2.0F * wide_odd;
  out[4] = wide_even - 2.0F * wide_odd;
  out[5] = 4.0F * in[step] - 5.0F * in[3 * step] + in[5 * step];
}

// Without its constant factors, which the sums get instead.
HALFTUNE_AVX2 inline void spread_filter(const __m256* in, std::int64_t step, __m256* out) {
  const __m256 even = in[0] + in[2 * step];
  const __m256 wide_even = in[0] + 4.0F * in[2 * step];
  out[0] = in[0];
  out[1] = even + in[step];
  out[2] = even - in[step];
  out[3] = wide_even + 2.0F * in[step];
  out[4] = wide_even - 2.0F * in[step];
  out[5] = in[2 * step];
}

HALFTUNE_AVX2 inline void gather_output(const __m256* in, std::int64_t step, __m256* out) {
  const __m256 sum = (in[step] + in[2 * step]) * (-1.0F / 6);
  const __m256 difference = (in[step] - in[2 * step]) * (-1.0F / 6);
  const __m256 wide_sum = (in[3 * step] + in[4 * step]) * (1.0F / 24);
  const __m256 wide_difference = (in[3 * step] - in[4 * step]) * (1.0F / 24);
  out[0] = 0.25F * in[0] + sum + wide_sum;
  out[1] = difference + 2.0F * wide_difference;
  out[2] = sum + 4.0F * wide_sum;
  out[3] = difference + 8.0F * wide_difference + in[5 * step];
}

// Of a tile's top left pixel.
struct Corner {
  std::int64_t image;
  std::int64_t top;
  std::int64_t left;
};

Corner corner_of(const TiledConvolution& convolution, std::int64_t tile) {
  const std::int64_t within = tile % convolution.tiles_in_image();
  return {tile / convolution.tiles_in_image(), within / convolution.tiles_across() * tile_side,
          within % convolution.tiles_across() * tile_side};
}

// Negative outside the image.
std::int64_t pixel_at(const TiledConvolution& convolution, Corner corner, std::int64_t down,
                      std::int64_t across) {
  const std::int64_t y = corner.top + down;
  const std::int64_t x = corner.left + across;
  if (y < 0 || x < 0 || y >= convolution.height || x >= convolution.width) return -1;
  return (corner.image * convolution.height + y) * convolution.width + x;
}

// A band is [slabs, 36, tiles, slab_depth], so that the products read it from front to back.
std::int64_t band_plane(std::int64_t tiles) { return plane_step(tiles * slab_depth); }

float* patch_at(const PatchBand& band, std::int64_t tile, std::int64_t channel) {
  return band.values + channel / slab_depth * patch_area * band_plane(band.tiles.count) + tile * slab_depth +
         channel % slab_depth;
}

template <Precision Type>
HALFTUNE_AVX2 void transform_patch(const TiledConvolution& convolution, const PatchBand& band,
                                   std::int64_t tile) {
  const auto* input = static_cast<const Stored<Type>*>(convolution.input);
  const Corner corner = corner_of(convolution, band.tiles.first + tile);
  std::int64_t starts[patch_area];
  for (std::int64_t place = 0; place < patch_area; ++place) {
    starts[place] =
        pixel_at(convolution, corner, place / patch_side - 1, place % patch_side - 1) * convolution.inputs;
  }
  const std::int64_t plane = band_plane(band.tiles.count);
  for (std::int64_t channel = 0; channel < convolution.inputs; channel += lanes) {
    __m256 line[patch_side];
    __m256 rows[patch_area];
    for (std::int64_t row = 0; row < patch_side; ++row) {
#pragma GCC unroll 6
      for (std::int64_t column = 0; column < patch_side; ++column) {
        const std::int64_t start = starts[row * patch_side + column];
        line[column] = start < 0 ? _mm256_setzero_ps() : load_lanes<Type>(input + start + channel);
      }
      spread_input(line, 1, rows + row * patch_side);
    }
    float* to = patch_at(band, tile, channel);
    for (std::int64_t column = 0; column < patch_side; ++column) {
      spread_input(rows + column, patch_side, line);
#pragma GCC unroll 6
      for (std::int64_t row = 0; row < patch_side; ++row)
        _mm256_storeu_ps(to + (row * patch_side + column) * plane, line[row]);
    }
  }
}

// Eight filters, `step` apart, into one lane each of the 36 planes.
template <Precision Type, bool Turned>
HALFTUNE_AVX2 inline void transform_eight(const Stored<Type>* first, std::int64_t step, float* to) {
  __m256 stored[filter_area];
#pragma GCC unroll 8
  for (std::int64_t lane = 0; lane < lanes; ++lane) stored[lane] = load_lanes<Type>(first + lane * step);
  transpose_lanes(stored);
  // Each load has the ninth tap in its own lane, and stays among the eight filters.
  const auto with_ninth = [&](std::int64_t lane)
                              HALFTUNE_AVX2 { return load_lanes<Type>(first + lane * step + lanes - lane); };
  __m256 last = _mm256_blend_ps(with_ninth(0), with_ninth(1), 0x02);
  last = _mm256_blend_ps(last, with_ninth(2), 0x04);
  last = _mm256_blend_ps(last, with_ninth(3), 0x08);
  last = _mm256_blend_ps(last, with_ninth(4), 0x10);
  last = _mm256_blend_ps(last, with_ninth(5), 0x20);
  last = _mm256_blend_ps(last, with_ninth(6), 0x40);
  stored[lanes] = _mm256_blend_ps(last, with_ninth(7), 0x80);

  __m256 rows[3 * patch_side];
#pragma GCC unroll 3
  for (std::int64_t row = 0; row < 3; ++row) {
    spread_filter(stored + (Turned ? filter_area - 1 - 3 * row : 3 * row), Turned ? -1 : 1,
                  rows + row * patch_side);
  }
#pragma GCC unroll 6
  for (std::int64_t column = 0; column < patch_side; ++column) {
    __m256 line[patch_side];
    spread_filter(rows + column, patch_side, line);
#pragma GCC unroll 6
    for (std::int64_t row = 0; row < patch_side; ++row)
      _mm256_store_ps(to + (row * patch_side + column) * filter_plane, line[row]);
  }
}

// Into [36, inputs, filters_across].
template <Precision Type, bool Turned>
HALFTUNE_AVX2 void transform_slab(const TiledConvolution& convolution, Stretch inputs,
                                  std::int64_t first_output, float* planes) {
  const std::int64_t output_step = filter_area * (Turned ? 1 : convolution.inputs);
  const std::int64_t input_step = filter_area * (Turned ? convolution.outputs : 1);
  const auto* corner = static_cast<const Stored<Type>*>(convolution.filters) + first_output * output_step +
                       inputs.first * input_step;
  for (std::int64_t input = 0; input < inputs.count; ++input) {
    for (std::int64_t output = 0; output < filters_across; output += lanes) {
      transform_eight<Type, Turned>(corner + input * input_step + output * output_step, output_step,
                                    planes + input * filters_across + output);
    }
  }
}

template <Precision Type>
void transform_filters(const TiledConvolution& convolution, Stretch inputs, std::int64_t first_output,
                       float* planes) {
  (convolution.turned ? transform_slab<Type, true> : transform_slab<Type, false>)(convolution, inputs,
                                                                                  first_output, planes);
}

// Filters come from main memory, in more short runs than the CPU follows. This asks for one of 36 shares.
void prefetch_filters(const TiledConvolution& convolution, Stretch inputs, std::int64_t first_output,
                      std::int64_t share) {
  const std::int64_t filter_bytes = filter_area * (convolution.filter_type == Precision::fp32 ? 4 : 2);
  const Stretch outputs{first_output, filters_across};
  const Stretch runs = convolution.turned ? inputs : outputs;
  const Stretch along = convolution.turned ? outputs : inputs;
  const std::int64_t run_step = convolution.turned ? convolution.outputs : convolution.inputs;
  for (std::int64_t run = share; run < runs.count; run += patch_area) {
    const char* start = static_cast<const char*>(convolution.filters) +
                        ((runs.first + run) * run_step + along.first) * filter_bytes;
    for (std::int64_t byte = 0; byte < along.count * filter_bytes; byte += 64)
      __builtin_prefetch(start + byte, 0, 2);
  }
}

template <Precision Type>
HALFTUNE_AVX2 void write_output_tile(const TiledConvolution& convolution, std::int64_t tile,
                                     std::int64_t first_output, const float* sums, std::int64_t plane) {
  const Corner corner = corner_of(convolution, tile);
  for (std::int64_t output = 0; output < filters_across; output += lanes) {
    __m256 line[patch_side];
    __m256 columns[patch_side * tile_side];
    for (std::int64_t column = 0; column < patch_side; ++column) {
#pragma GCC unroll 6
      for (std::int64_t row = 0; row < patch_side; ++row)
        line[row] = _mm256_load_ps(sums + (row * patch_side + column) * plane + output);
      gather_output(line, 1, columns + column * tile_side);
    }
    const std::int64_t channel = first_output + output;
    const __m256 bias =
        convolution.bias == nullptr ? _mm256_setzero_ps() : _mm256_loadu_ps(convolution.bias + channel);
    for (std::int64_t row = 0; row < tile_side; ++row) {
      gather_output(columns + row, tile_side, line);
#pragma GCC unroll 4
      for (std::int64_t column = 0; column < tile_side; ++column) {
        const std::int64_t pixel = pixel_at(convolution, corner, row, column);
        if (pixel < 0) continue;
        store_lanes<Type>(
            static_cast<Stored<Type>*>(convolution.output) + pixel * convolution.outputs + channel,
            line[column] + bias, lanes);
      }
    }
  }
}

}  // namespace

std::int64_t band_size(const TiledConvolution& convolution, std::int64_t tiles) {
  return divided_up(convolution.inputs, slab_depth) * patch_area * band_plane(tiles);
}

void transform_patches(const TiledConvolution& convolution, const PatchBand& band, Stretch tiles) {
  const auto transform = HALFTUNE_FOR_TYPE(transform_patch, convolution.map_type);
  for (std::int64_t tile = 0; tile < tiles.count; ++tile) transform(convolution, band, tiles.first + tile);
}

void convolve_tiles(const TiledConvolution& convolution, const PatchBand& band, Stretch tiles,
                    std::int64_t first_output) {
  const std::int64_t sums_plane = plane_step(tiles.count * filters_across);
  const Scratch filters(patch_area * filter_plane);
  const Scratch sums(patch_area * sums_plane);
  const Stretch inputs{0, convolution.inputs};
  for (std::int64_t index = 0; index * slab_depth < inputs.count; ++index) {
    const Stretch slab = inputs.piece(index, slab_depth);
    HALFTUNE_FOR_TYPE(transform_filters, convolution.filter_type)(convolution, slab, first_output,
                                                                  filters.data());
    for (std::int64_t place = 0; place < patch_area; ++place) {
      prefetch_filters(convolution, inputs.piece(index + 1, slab_depth), first_output, place);
      const float* patches = patch_at(band, tiles.first, slab.first) + place * band_plane(band.tiles.count);
      multiply_cached({.left = patches,
                       .left_row_step = slab_depth,
                       .right = filters.data() + place * filter_plane,
                       .right_step = filters_across,
                       .sums = sums.data() + place * sums_plane,
                       .sums_step = filters_across,
                       .depth = slab.count,
                       .adds = slab.first > 0},
                      tiles.count, filters_across);
    }
  }
  const auto write = HALFTUNE_FOR_TYPE(write_output_tile, convolution.map_type);
  for (std::int64_t tile = 0; tile < tiles.count; ++tile) {
    write(convolution, band.tiles.first + tiles.first + tile, first_output,
          sums.data() + tile * filters_across, sums_plane);
  }
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)

#else

namespace halftune {

std::int64_t band_size(const TiledConvolution&, std::int64_t) { throw std::logic_error("no AVX2"); }
void transform_patches(const TiledConvolution&, const PatchBand&, Stretch) {
  throw std::logic_error("no AVX2");
}
void convolve_tiles(const TiledConvolution&, const PatchBand&, Stretch, std::int64_t) {
  throw std::logic_error("no AVX2");
}

}  // namespace halftune

#endif
