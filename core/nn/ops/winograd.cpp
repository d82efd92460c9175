#include <ATen/ATen.h>
#include <ATen/Parallel.h>

#include "device/parallel.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/winograd_tiles.h"
#include "nn/ops/cpu_kernels.h"
#include "nn/precision.h"
#include "nn/trace.h"

namespace halftune {
namespace {

// More tiles share each transformed filter; fewer keep their patches in the last cache.
constexpr std::int64_t most_band_tiles = 256;
constexpr std::int64_t fewest_task_tiles = 48;
constexpr std::int64_t tiles_per_transform = 4;

void convolve_band(const TiledConvolution& convolution, const PatchBand& band) {
  const Stretch all{0, band.tiles.count};
  in_parallel(divided_up(all.count, tiles_per_transform), [&](std::int64_t index) {
    transform_patches(convolution, band, all.piece(index, tiles_per_transform));
  });
  const std::int64_t across = convolution.outputs / TiledConvolution::channel_unit;
  const std::int64_t down = divided_up(2 * std::int64_t{at::get_num_threads()}, across);
  const std::int64_t tiles = std::max(divided_up(all.count, down), fewest_task_tiles);
  in_parallel(across * divided_up(all.count, tiles), [&](std::int64_t index) {
    convolve_tiles(convolution, band, all.piece(index / across, tiles),
                   index % across * TiledConvolution::channel_unit);
  });
}

at::Tensor by_tiles(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias, bool turned) {
  const at::Tensor pixels = input.contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor filters = weight.contiguous();
  const at::Tensor wide_bias = bias.defined() ? bias.to(at::kFloat).contiguous() : bias;
  const at::Tensor output =
      at::empty({input.size(0), weight.size(turned ? 1 : 0), input.size(2), input.size(3)},
                input.options().memory_format(at::MemoryFormat::ChannelsLast));
  const TiledConvolution convolution{.map_type = precision_of(input.scalar_type()),
                                     .input = pixels.const_data_ptr(),
                                     .output = output.mutable_data_ptr(),
                                     .height = input.size(2),
                                     .width = input.size(3),
                                     .inputs = input.size(1),
                                     .outputs = output.size(1),
                                     .filter_type = precision_of(weight.scalar_type()),
                                     .filters = filters.const_data_ptr(),
                                     .turned = turned,
                                     .bias = bias.defined() ? wide_bias.const_data_ptr<float>() : nullptr};

  const Stretch tiles{0, input.size(0) * convolution.tiles_in_image()};
  const std::int64_t band_tiles = divided_up(tiles.count, divided_up(tiles.count, most_band_tiles));
  const at::Tensor patches = at::empty({band_size(convolution, band_tiles)}, at::kFloat);
  for (std::int64_t band = 0; band * band_tiles < tiles.count; ++band)
    convolve_band(convolution, {tiles.piece(band, band_tiles), patches.mutable_data_ptr<float>()});
  return output.contiguous(input.suggest_memory_format());
}

}  // namespace

bool winograd_pays(const at::Tensor& input, const at::Tensor& weight) {
  const auto enough = [](std::int64_t channels) {
    return channels >= 128 && channels % TiledConvolution::channel_unit == 0;
  };
  return target_of(input.device()).is_cpu() && kernels_run() && weight.size(2) == 3 && weight.size(3) == 3 &&
         enough(weight.size(0)) && enough(weight.size(1));
}

std::int64_t winograd_bytes(const at::Tensor& input, const at::Tensor& output) {
  // A tile of 4x4 pixels has 36 fp32 values for each channel.
  const std::int64_t tiles = std::min(most_band_tiles, divided_up(output.numel() / output.size(1), 16));
  const bool reorders = !input.is_contiguous(at::MemoryFormat::ChannelsLast);
  return tiles * 36 * 4 * std::max(input.size(1), output.size(1)) +
         (reorders ? (input.numel() + output.numel()) * input.element_size() : 0);
}

at::Tensor winograd_convolution(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  return by_tiles(input, weight, bias, /*turned=*/false);
}

at::Tensor winograd_input_gradient(const at::Tensor& output_gradient, const at::Tensor& weight) {
  return by_tiles(output_gradient, weight, {}, /*turned=*/true);
}

}  // namespace halftune
