#include "nn/storage/compressed.h"

#include <ATen/ATen.h>

#include "base/host_memory.h"
#include "device/parallel.h"
#include "nn/cpu/compressed_rows.h"
#include "nn/cpu/processor.h"
#include "nn/precision.h"

namespace halftune {
namespace {

// Each piece is a thread's task.
constexpr std::int64_t rows_in_a_piece = 128;

}  // namespace

bool CompressedStore::suits(at::IntArrayRef shape) {
  constexpr std::int64_t fewest_values = 1 << 17;
  return kernels_run() && shape.size() == 2 && shape[1] % compressed_block == 0 &&
         shape[1] <= widest_compressed_row && shape[0] * shape[1] >= fewest_values;
}

Store CompressedStore::where_it_pays(const at::Tensor& matrix, at::ScalarType dtype) {
  const auto plainly = [&] { return plain_store(matrix.to(dtype), at::dtype(dtype)); };
  if (matrix.scalar_type() != at::kBFloat16) return plainly();
  const Stretch all{0, matrix.size(0)};
  const std::int64_t width = matrix.size(1);
  const at::Tensor data = at::empty({all.count, compressed_bytes(width)}, at::kByte);
  const at::Tensor exponents = at::empty({all.count}, at::kByte);
  prefer_huge_pages(data.data_ptr(), data.numel());
  std::vector<std::vector<TinyValue>> pieces(divided_up(all.count, rows_in_a_piece));
  in_parallel(std::ssize(pieces), [&](std::int64_t piece) {
    pieces[piece] = compress_rows(static_cast<const std::uint16_t*>(matrix.const_data_ptr()), width,
                                  all.piece(piece, rows_in_a_piece), data.data_ptr<std::uint8_t>(),
                                  exponents.data_ptr<std::uint8_t>());
  });
  std::vector<TinyValue> tiny_values;
  for (const std::vector<TinyValue>& piece : pieces)
    tiny_values.insert(tiny_values.end(), piece.begin(), piece.end());
  // Each of them takes as long as about a hundred others.
  if (std::ssize(tiny_values) > matrix.numel() / 200) return plainly();
  tiny_values.shrink_to_fit();
  return c10::make_intrusive<CompressedStore>(data, exponents, std::move(tiny_values), dtype);
}

CompressedStore::CompressedStore(at::Tensor data, at::Tensor exponents, std::vector<TinyValue> tiny_values,
                                 at::ScalarType dtype)
    : data_(std::move(data)),
      exponents_(std::move(exponents)),
      tiny_values_(std::move(tiny_values)),
      dtype_(dtype) {}

MatrixRows CompressedStore::matrix() const {
  const std::int64_t width = data_.size(1) / compressed_bytes(2) * 2;
  return {.data = data_.const_data_ptr(),
          .width = width,
          .step = width,
          .exponents = exponents_.const_data_ptr<std::uint8_t>(),
          .tiny_values = tiny_values_};
}

at::Tensor CompressedStore::values() const {
  const MatrixRows own = matrix();
  at::Tensor result = at::empty({row_count(), own.width}, dtype_);
  in_parallel(divided_up(row_count(), rows_in_a_piece), [&](std::int64_t piece) {
    expand_rows(own, Stretch{0, row_count()}.piece(piece, rows_in_a_piece), precision_of(dtype_),
                result.data_ptr());
  });
  return result;
}

Store CompressedStore::rows(std::int64_t first, std::int64_t count) const {
  const std::span within = tiny_values_in(matrix(), {first, count});
  std::vector own(within.begin(), within.end());
  for (TinyValue& tiny : own) tiny.row -= static_cast<std::int32_t>(first);
  return c10::make_intrusive<CompressedStore>(data_.narrow(0, first, count),
                                              exponents_.narrow(0, first, count), std::move(own), dtype_);
}

std::int64_t CompressedStore::stored_bytes() const {
  return data_.numel() + exponents_.numel() + static_cast<std::int64_t>(std::span(tiny_values_).size_bytes());
}

std::int64_t CompressedStore::unpacking_bytes(at::Device /*user*/) const {
  return row_count() * matrix().width * element_bytes(precision_of(dtype_));
}

}  // namespace halftune
