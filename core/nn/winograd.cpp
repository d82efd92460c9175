#include "nn/winograd.h"

#include <ATen/ATen.h>

namespace halftune {
namespace {

constexpr std::int64_t tile_side = 4;
constexpr std::int64_t patch_side = 6;
constexpr std::int64_t patch_area = patch_side * patch_side;

// Bounds on the temporaries, so that they stay in cache and large pictures need no more memory.
constexpr std::int64_t tiles_per_band = 256;
constexpr std::int64_t filters_per_panel = 32768;

// The one-dimensional transform, applied along both axes of a flattened square.
at::Tensor along_both_axes(std::int64_t rows, const std::vector<double>& entries) {
  const at::Tensor matrix = at::tensor(entries, at::kDouble).view({rows, -1});
  return at::kron(matrix, matrix).to(at::kFloat);
}

struct Transforms {
  // clang-format off
  at::Tensor input = along_both_axes(6, {4,  0, -5,  0, 1, 0,
                                         0, -4, -4,  1, 1, 0,
                                         0,  4, -4, -1, 1, 0,
                                         0, -2, -1,  2, 1, 0,
                                         0,  2, -1, -2, 1, 0,
                                         0,  4,  0, -5, 0, 1});
  at::Tensor filter = along_both_axes(6, { 1 / 4.,         0,       0,
                                          -1 / 6.,  -1 / 6., -1 / 6.,
                                          -1 / 6.,   1 / 6., -1 / 6.,
                                           1 / 24.,  1 / 12., 1 / 6.,
                                           1 / 24., -1 / 12., 1 / 6.,
                                                0,         0,       1});
  at::Tensor output = along_both_axes(4, {1, 1,  1, 1,  1, 0,
                                          0, 1, -1, 2, -2, 0,
                                          0, 1,  1, 4,  4, 0,
                                          0, 1, -1, 8, -8, 1});
  // clang-format on
};

std::int64_t tiles_along(std::int64_t side) { return (side + tile_side - 1) / tile_side; }

// [36, tiles, channels] for the tiles that start at row `top` of a [channels, height, width] picture.
at::Tensor transform_band(const at::Tensor& picture, std::int64_t top, std::int64_t tile_rows,
                          const at::Tensor& transform) {
  const std::int64_t channels = picture.size(0);
  const std::int64_t width = picture.size(2);
  const std::int64_t first = std::max<std::int64_t>(top - 1, 0);
  const std::int64_t end = std::min(top + tile_rows * tile_side + 1, picture.size(1));
  const at::Tensor padded =
      at::zeros({tile_rows * tile_side + 2, tiles_along(width) * tile_side + 2, channels}, at::kFloat);
  padded.narrow(0, first - top + 1, end - first)
      .narrow(1, 1, width)
      .copy_(picture.slice(1, first, end).permute({1, 2, 0}));
  const at::Tensor patches =
      padded.unfold(0, patch_side, tile_side).unfold(1, patch_side, tile_side).permute({3, 4, 0, 1, 2});
  return at::mm(transform, patches.reshape({patch_area, -1})).view({patch_area, -1, channels});
}

// Calls use(first, filters) with [36, outputs, inputs] for a few output channels at a time.
template <typename Use>
void for_each_panel(const at::Tensor& weight, const at::Tensor& transform, const Use& use) {
  const std::int64_t outputs = std::max<std::int64_t>(filters_per_panel / weight.size(1) / 16, 2) * 16;
  for (std::int64_t first = 0; first < weight.size(0); first += outputs) {
    const at::Tensor taps = weight.slice(0, first, first + outputs).to(at::kFloat).reshape({-1, 9});
    use(first, at::mm(transform, taps.t()).view({patch_area, -1, weight.size(1)}));
  }
}

// Writes [36, tiles, channels] into the rows of a [channels, rows, width] band.
void write_band(const at::Tensor& products, const at::Tensor& transform, const at::Tensor& bias,
                const at::Tensor& band) {
  const std::int64_t channels = band.size(0);
  const std::int64_t across = tiles_along(band.size(2));
  const at::Tensor tiles =
      at::mm(transform, products.view({patch_area, -1})).view({tile_side, tile_side, -1, across, channels});
  if (bias.defined()) tiles.add_(bias.to(at::kFloat));
  const at::Tensor pixels = tiles.permute({2, 0, 3, 1, 4})
                                .to(band.scalar_type(), false, true, at::MemoryFormat::Contiguous)
                                .view({-1, across * tile_side, channels});
  band.copy_(pixels.narrow(0, 0, band.size(1)).narrow(1, 0, band.size(2)).permute({2, 0, 1}));
}

// Calls convolve(patches, band) for each band of rows of each picture.
template <typename Convolve>
at::Tensor by_bands(const at::Tensor& input, std::int64_t channels, const at::Tensor& transform,
                    const Convolve& convolve) {
  const std::int64_t height = input.size(2);
  at::Tensor output = at::empty({input.size(0), channels, height, input.size(3)},
                                input.options().memory_format(input.suggest_memory_format()));
  const std::int64_t bands = (tiles_along(height) * tiles_along(input.size(3)) - 1) / tiles_per_band + 1;
  const std::int64_t band_rows = ((tiles_along(height) - 1) / bands + 1) * tile_side;
  for (std::int64_t picture = 0; picture < input.size(0); ++picture) {
    for (std::int64_t top = 0; top < height; top += band_rows) {
      const at::Tensor band = output[picture].slice(1, top, top + band_rows);
      convolve(transform_band(input[picture], top, tiles_along(band.size(1)), transform), band);
    }
  }
  return output;
}

}  // namespace

bool winograd_pays(const at::Tensor& input, const at::Tensor& weight) {
  return input.is_cpu() && weight.size(2) == 3 && weight.size(3) == 3 && weight.size(0) >= 128 &&
         weight.size(1) >= 128 && tiles_along(input.size(2)) * tiles_along(input.size(3)) >= 48;
}

at::Tensor winograd_convolution(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  const Transforms transforms;
  return by_bands(
      input, weight.size(0), transforms.input, [&](const at::Tensor& patches, const at::Tensor& band) {
        for_each_panel(weight, transforms.filter, [&](std::int64_t first, const at::Tensor& filters) {
          const std::int64_t count = filters.size(1);
          write_band(at::bmm(patches, filters.transpose(1, 2)), transforms.output,
                     bias.defined() ? bias.narrow(0, first, count) : bias, band.narrow(0, first, count));
        });
      });
}

// The same convolution with each filter turned half a circle, and inputs and outputs exchanged.
at::Tensor winograd_input_gradient(const at::Tensor& output_gradient, const at::Tensor& weight) {
  const Transforms transforms;
  const at::Tensor turned = transforms.filter.flip(1);
  return by_bands(output_gradient, weight.size(1), transforms.input,
                  [&](const at::Tensor& patches, const at::Tensor& band) {
                    const at::Tensor products =
                        at::zeros({patch_area, patches.size(1), weight.size(1)}, at::kFloat);
                    for_each_panel(weight, turned, [&](std::int64_t first, const at::Tensor& filters) {
                      products.baddbmm_(patches.narrow(2, first, filters.size(1)), filters);
                    });
                    write_band(products, transforms.output, {}, band);
                  });
}

}  // namespace halftune
