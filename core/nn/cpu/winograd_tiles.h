#pragma once

#include "base/choices.h"
#include "nn/cpu/stretch.h"

// Winograd F(4x4, 3x3) in fp32. Each 4x4 tile of the result comes from a 6x6 patch of the input, as 36
// products over the channels. That is a quarter of the multiplications. Filters are transformed as they
// are needed and never leave the cache, so it pays even on a map of 8x8, and no weight is reordered or kept.
namespace halftune {

// Maps are [images, height, width, channels], of one type.
struct TiledConvolution {
  static constexpr std::int64_t tile_side = 4;
  static constexpr std::int64_t channel_unit = 32;  // both counts of channels are multiples of it

  Precision map_type = Precision::fp32;
  const void* input = nullptr;
  void* output = nullptr;
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;

  Precision filter_type = Precision::fp32;
  const void* filters = nullptr;  // [outputs, inputs, 3, 3]
  // For an input's gradient: the filters are [inputs, outputs, 3, 3], and each is turned half a circle.
  bool turned = false;
  const float* bias = nullptr;  // optional

  std::int64_t tiles_across() const { return divided_up(width, tile_side); }
  std::int64_t tiles_in_image() const { return divided_up(height, tile_side) * tiles_across(); }
};

// The transformed patches of some tiles, which are numbered through all images.
struct PatchBand {
  Stretch tiles;
  float* values = nullptr;  // band_size() of them
};
std::int64_t band_size(const TiledConvolution& convolution, std::int64_t tiles);

// In both, the tiles are counted from the band's first.
void transform_patches(const TiledConvolution& convolution, const PatchBand& band, Stretch tiles);
// Writes channel_unit channels of those tiles.
void convolve_tiles(const TiledConvolution& convolution, const PatchBand& band, Stretch tiles,
                    std::int64_t first_output);

}  // namespace halftune
