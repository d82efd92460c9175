#include "nn/ops/thin_products.h"

#include <ATen/ATen.h>

#include "nn/cpu/stretch.h"
#include "nn/cuda/thin_products.h"
#include "nn/fast_path.h"
#include "nn/launch.h"
#include "nn/ops/products.h"

namespace halftune {
namespace {

const FastPart fast_thin_products("the gradients of LoRAs", [](TrialInputs& trial) {
  const at::Tensor wide = trial.normal({75, 88}, trial.half);
  const at::Tensor thin = trial.normal({75, 56}, trial.half);
  std::vector<at::Tensor> results = thin_products(
      {{wide.narrow(1, 8, 72), thin.narrow(1, 48, 5), 0.3}, {wide.narrow(1, 0, 8), thin, 1, true}});
  results.push_back(
      thin_products({{trial.normal({1030, 8}, trial.half), trial.normal({1030, 2}, trial.half)}}).front());
  return results;
});

at::Tensor thin_product_plainly(const ThinFactors& factors) {
  const at::Tensor product = summed_products({{factors.thin.t(), factors.wide}}, {}, at::kFloat);
  const at::Tensor result = factors.transposed ? product : product.t().contiguous();
  return factors.scale == 1 ? result : result.mul_(factors.scale);
}

bool thin_kernel_takes(const ThinFactors& factors) {
  // It reads the wide matrix again for each tile of ranks, which beyond this costs more than the launches.
  constexpr std::int64_t highest_rank = 128;
  const auto lies_in = [](const at::Tensor& matrix, std::int64_t unit) {
    return matrix.stride(1) == 1 && matrix.stride(0) % unit == 0 && matrix.storage_offset() % unit == 0;
  };
  const auto& [wide, thin, scale, transposed] = factors;
  const std::int64_t pairs_end =
      thin.storage_offset() + (thin.size(0) - 1) * thin.stride(0) + rounded_up(thin.size(1), 2);
  constexpr int turing = 75;  // the first with that tensor-core instruction
  return cuda::capability_of(wide.device()) >= turing && wide.element_size() == 2 &&
         wide.scalar_type() == thin.scalar_type() && wide.numel() > 0 && lies_in(wide, cuda::pack_size) &&
         wide.size(1) % cuda::pack_size == 0 && lies_in(thin, 2) && thin.size(1) <= highest_rank &&
         std::cmp_less_equal(2 * pairs_end, thin.storage().nbytes());
}

std::vector<at::Tensor> thin_products_on_gpu(std::span<const ThinFactors> all) {
  using Arguments = cuda::ThinProductsArguments;
  const at::Tensor& any = all.front().wide;
  Arguments arguments{.rows = any.size(0), .bf16 = any.scalar_type() == at::kBFloat16};
  std::vector<std::int64_t> starts = {0};
  std::int64_t tiles = 0;
  for (const auto& [wide, thin, scale, transposed] : all) {
    const int width = static_cast<int>(wide.size(1));
    const int rank = static_cast<int>(thin.size(1));
    arguments.products[arguments.count++] = {
        .wide = cuda::pointer_to<char>(wide),
        .thin = cuda::pointer_to<unsigned>(thin),
        .wide_stride = static_cast<int>(wide.stride(0) / cuda::pack_size),
        .thin_stride = static_cast<int>(thin.stride(0) / 2),
        .width = width,
        .rank = rank,
        .column_step = transposed ? 1 : rank,
        .rank_step = transposed ? width : 1,
        .scale = static_cast<float>(scale),
        .first_tile = static_cast<int>(tiles)};
    tiles +=
        divided_up(width, cuda::ThinProduct::tile_width) * divided_up(rank, cuda::ThinProduct::tile_rank);
    starts.push_back(starts.back() + std::int64_t{width} * rank);
  }
  // Where there are too few tiles to fill a GPU, many rows are worth sharing out, and a launch to add them
  // up.
  constexpr std::int64_t enough_blocks = 256;
  constexpr std::int64_t rows_of_one_block = 1024;
  const std::int64_t shares =
      arguments.rows <= rows_of_one_block
          ? 1
          : std::min(divided_up(enough_blocks, tiles), divided_up(arguments.rows, rows_of_one_block / 2));
  const at::Tensor sums = any.new_empty({shares, starts.back()}, at::kFloat);
  arguments.share_rows = divided_up(arguments.rows, shares);
  arguments.share_stride = starts.back();
  for (int index = 0; index < arguments.count; ++index)
    arguments.products[index].result = {sums.mutable_data_ptr<float>() + starts[index]};
  const std::int64_t warps =
      std::min<std::int64_t>(divided_up(arguments.share_rows, Arguments::warp_rows), Arguments::most_warps);
  cuda::launch({"thin_products", "thin_products"}, any.device(), {tiles, shares, 1, warps * cuda::warp_size},
               arguments);

  const at::Tensor whole = shares == 1 ? sums[0] : sums.sum(0);
  std::vector<at::Tensor> results;
  for (const auto& [wide, thin, scale, transposed] : all) {
    const at::Tensor own = whole.slice(0, starts[results.size()], starts[results.size() + 1]);
    results.push_back(own.view({(transposed ? thin : wide).size(1), -1}));
  }
  return results;
}

}  // namespace

std::vector<at::Tensor> thin_products(const std::vector<ThinFactors>& all) {
  if (!all.empty() && all.size() <= cuda::ThinProductsArguments::capacity &&
      fast_thin_products.runs_on(all.front().wide.device()) && std::ranges::all_of(all, thin_kernel_takes))
    return thin_products_on_gpu(all);
  std::vector<at::Tensor> results(all.size());
  std::ranges::transform(all, results.begin(), thin_product_plainly);
  return results;
}

}  // namespace halftune
