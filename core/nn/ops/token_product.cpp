#include "nn/ops/token_product.h"

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>

#include "device/parallel.h"
#include "nn/cpu/nf4.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/row_products.h"
#include "nn/inference.h"
#include "nn/precision.h"
#include "nn/storage/compressed.h"
#include "nn/storage/quantised.h"

namespace halftune {
namespace {

// A stored matrix, with whatever keeps its bytes alive.
struct HeldMatrix {
  MatrixRows rows;
  std::int64_t count = 0;
  at::Tensor bytes, scales;
};

MatrixRows plain_rows(const at::Tensor& matrix) {
  return {matrix.const_data_ptr(), matrix.size(1), matrix.stride(0), precision_of(matrix.scalar_type())};
}

bool has_plain_rows(const at::Tensor& matrix) {
  return matrix.is_cpu() && matrix.dim() == 2 && (matrix.stride(1) == 1 || matrix.size(1) == 1);
}

std::optional<HeldMatrix> held_matrix(const ProductWeight& weight) {
  if (const CompressedStore* compressed = CompressedStore::of(weight.store))
    return HeldMatrix{compressed->matrix(), compressed->row_count()};
  const QuantisedStore* coded = QuantisedStore::of(weight.store);
  if (coded == nullptr) {
    const at::Tensor values = weight.values();
    if (!has_plain_rows(values)) return std::nullopt;
    return HeldMatrix{plain_rows(values), values.size(0), values};
  }
  const std::int64_t width = coded->shape[1];
  if (coded->eight_bit_products || coded->shape.size() != 2 ||
      (coded->kind == Quantisation::nf4 && width % nf4_block != 0)) {
    return std::nullopt;
  }
  const auto [codes, scales] = coded->stored();
  return HeldMatrix{{codes.const_data_ptr(), width, width, {}, coded->kind, scales.const_data_ptr<float>()},
                    coded->shape[0],
                    codes,
                    scales};
}

// Long runs of memory are read fastest, so each thread gets one, unless there is enough to even their loads.
void share_rows(std::int64_t rows, std::int64_t width, const std::function<void(Stretch)>& work) {
  constexpr std::int64_t fewest_values = 1 << 14;
  constexpr std::int64_t most_values = 1 << 21;
  const std::int64_t threads = at::get_num_threads();
  const std::int64_t values = rows * width;
  const std::int64_t tasks =
      std::min(divided_up(values, fewest_values), threads * divided_up(values, threads * most_values));
  const std::int64_t size = rounded_up(divided_up(rows, tasks), 4);
  in_parallel(divided_up(rows, size), [&](std::int64_t task) { work(Stretch{0, rows}.piece(task, size)); });
}

}  // namespace

at::Tensor token_product(const at::Tensor& input, const ProductWeight& weight, const at::Tensor& bias,
                         const std::vector<LowRankUpdate>& updates, at::ScalarType dtype) {
  const auto suits = [&](const LowRankUpdate& update) {
    return !update.mask.defined() && has_plain_rows(update.down) && has_plain_rows(update.up) &&
           update.down.size(1) == input.numel();
  };
  if (!input.is_cpu() || input.numel() != input.size(-1) || !Inference::is_on() || !kernels_run() ||
      !std::ranges::all_of(updates, suits)) {
    return {};
  }
  const std::optional<HeldMatrix> matrix = held_matrix(weight);
  const std::int64_t width = input.numel();
  if (!matrix || matrix->rows.width != width) return {};

  std::int64_t ranks = 0;
  for (const LowRankUpdate& update : updates) ranks += update.down.size(0);
  std::vector<float> room(width + ranks + matrix->count);
  float* const vector = room.data();
  float* const sums = vector + width + ranks;
  widen_values(input.contiguous().const_data_ptr(), precision_of(input.scalar_type()), width, vector);
  if (bias.defined())
    widen_values(bias.contiguous().const_data_ptr(), precision_of(bias.scalar_type()), matrix->count, sums);

  struct UpTerm {
    MatrixRows up;
    Stretch rows;
    const float* reduced;
    float scale;
  };
  c10::SmallVector<UpTerm, 2> terms;
  for (float* reduced = vector + width; const LowRankUpdate& update : updates) {
    if (update.scale == 0) continue;
    const MatrixRows down = plain_rows(update.down);
    share_rows(update.down.size(0), width,
               [&](Stretch rows) { add_row_products(down, rows, vector, 1, reduced + rows.first); });
    terms.push_back({plain_rows(update.up),
                     {update.first, update.up.size(0)},
                     reduced,
                     static_cast<float>(update.scale)});
    reduced += update.down.size(0);
  }

  at::DimVector shape(input.sizes());
  shape.back() = matrix->count;
  at::Tensor output(at::detail::empty_cpu(shape, dtype));
  auto* const result = static_cast<char*>(output.mutable_data_ptr());
  const std::int64_t value_bytes = output.element_size();
  arrange_for(matrix->rows, vector);
  share_rows(matrix->count, width, [&](Stretch rows) {
    add_row_products(matrix->rows, rows, vector, 1, sums + rows.first);
    for (const UpTerm& term : terms) {
      const std::int64_t first = std::max(rows.first, term.rows.first);
      const std::int64_t end = std::min(rows.first + rows.count, term.rows.first + term.rows.count);
      if (first < end)
        add_row_products(term.up, {first - term.rows.first, end - first}, term.reduced, term.scale,
                         sums + first);
    }
    round_values(sums + rows.first, rows.count, precision_of(dtype), result + rows.first * value_bytes);
  });
  return output;
}

}  // namespace halftune
