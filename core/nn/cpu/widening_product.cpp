#include "nn/cpu/widening_product.h"

#include <stdexcept>

#ifdef __x86_64__

#include <algorithm>
#include <memory>

#include "nn/cpu/paired_product.h"
#include "nn/cpu/patches.h"

// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays): registers cannot be held in a std::array.
namespace halftune {
namespace {

// A tile's sums and its packed operand share the L2 cache.
constexpr std::int64_t patch_rows = 6;
constexpr std::int64_t patch_columns = 2 * lanes;
constexpr std::int64_t most_tile_rows = 86 * patch_rows;
constexpr std::int64_t tile_columns = 6 * patch_columns;
constexpr std::int64_t most_depth = 512;
constexpr std::int64_t most_packed_depth = 640;  // leaves room for a LoRA's terms

struct alignas(64) Workspace {
  std::array<float, paired_tile_rows * paired_tile_columns> sums;
  std::array<float, most_packed_depth * tile_columns> panels;
};

// A stretch of a term's depth, whose right operand is packed in panels of [padded depth, patch_columns].
struct Slice {
  const ProductTerm* term = nullptr;
  Stretch depth;
  std::int64_t first_level = 0;  // among those that are packed together

  std::int64_t padded_depth() const { return rounded_up(depth.count, lanes); }
};

// The slices that one sweep down a tile's rows multiplies.
using Sweep = std::vector<Slice>;

std::vector<Sweep> sweeps_of(const ProductSum& sum) {
  std::vector<Sweep> sweeps(1);
  std::int64_t packed = 0;
  for (const ProductTerm& term : sum.terms) {
    const std::int64_t even_depth = divided_up(term.depth, divided_up(term.depth, most_depth));
    for (std::int64_t level = 0; level < term.depth; level += even_depth) {
      Slice slice{&term, {level, std::min(even_depth, term.depth - level)}, packed};
      if (packed + slice.padded_depth() > most_packed_depth) {
        sweeps.emplace_back();
        slice.first_level = 0;
      }
      packed = slice.first_level + slice.padded_depth();
      sweeps.back().push_back(slice);
    }
  }
  return sweeps;
}

std::int64_t tile_width(const ProductSum& sum) { return sum.in_pairs ? paired_tile_columns : tile_columns; }

std::int64_t padded_width(Stretch columns) { return rounded_up(columns.count, patch_columns); }

template <Precision Type>
HALFTUNE_AVX2 void pack_panels(const Slice& slice, Stretch columns, float* panels) {
  const MatrixView right = slice.term->right;
  const Stretch depth = slice.depth;
  const std::int64_t levels = slice.padded_depth();
  // Weights come from main memory, in pieces too short for the CPU to foresee.
  constexpr std::int64_t levels_ahead = 16;
  const auto* corner = static_cast<const Stored<Type>*>(right.data) + depth.first * right.row_step +
                       columns.first * right.column_step;
  const std::int64_t width = padded_width(columns);
  const auto place = [&](std::int64_t level, std::int64_t column) {
    return panels + (column / patch_columns * levels + level) * patch_columns + column % patch_columns;
  };
  if (right.column_step == 1) {
    for (std::int64_t level = 0; level < depth.count; ++level) {
      for (std::int64_t column = 0; column < width; column += lanes) {
        const std::int64_t inside = std::min(column, columns.count);
        __builtin_prefetch(corner + std::min(level + levels_ahead, depth.count - 1) * right.row_step +
                           inside);
        _mm256_store_ps(place(level, column),
                        load_lanes<Type>(corner + level * right.row_step + inside, columns.count - inside));
      }
    }
    return;
  }
  for (std::int64_t column = 0; column < width; column += lanes) {
    for (std::int64_t level = 0; level < depth.count; level += lanes) {
      __m256 square[lanes];
#pragma GCC unroll 8
      for (std::int64_t lane = 0; lane < lanes; ++lane) {
        // Past the edge, the last column is computed again and never stored.
        const std::int64_t source = std::min(column + lane, columns.count - 1);
        __builtin_prefetch(corner + std::min(source + lanes, columns.count - 1) * right.column_step + level);
        square[lane] = load_lanes<Type>(corner + source * right.column_step + level, depth.count - level);
      }
      transpose_lanes(square);
#pragma GCC unroll 8
      for (std::int64_t lane = 0; lane < lanes; ++lane)
        _mm256_store_ps(place(level + lane, column), square[lane]);
    }
  }
}

template <Precision Type>
HALFTUNE_AVX2 void store_tile(const ProductSum& sum, Stretch rows, Stretch columns, const float* sums) {
  constexpr std::int64_t rows_ahead = patch_rows;
  const std::int64_t width = padded_width(columns);
  for (std::int64_t row = 0; row < rows.count; ++row) {
    auto* to = static_cast<Stored<Type>*>(sum.result) + (rows.first + row) * sum.columns + columns.first;
    for (std::int64_t column = 0; column < columns.count; column += lanes) {
      const std::int64_t left = columns.count - column;
      if (rows.first + row + rows_ahead < sum.rows)
        __builtin_prefetch(to + rows_ahead * sum.columns + column);
      __m256 values = _mm256_load_ps(sums + row * width + column);
      if (sum.bias != nullptr) values += load_lanes<Precision::fp32>(sum.bias + columns.first + column, left);
      store_lanes<Type>(to + column, values, left);
    }
  }
}

// At most patch_rows rows.
HALFTUNE_AVX2 __attribute__((flatten)) void multiply_slice(const Slice& slice, Stretch rows,
                                                           std::int64_t width, const float* panels,
                                                           float* sums, bool adds) {
  const std::int64_t row_step = slice.term->depth;
  const float* left = static_cast<const float*>(slice.term->left) + rows.first * row_step + slice.depth.first;
  for (std::int64_t column = 0; column < width; column += patch_columns) {
    multiply_strip<patch_rows, 2>({.left = left,
                                   .left_row_step = row_step,
                                   .right = panels + column * slice.padded_depth(),
                                   .right_step = patch_columns,
                                   .sums = sums + column,
                                   .sums_step = width,
                                   .depth = slice.depth.count,
                                   .adds = adds},
                                  0, rows.count, 0);
  }
}

// The last sweep stores each strip while it is in the L1 cache.
void compute_widened_tile(const ProductSum& sum, Stretch rows, Stretch columns, Workspace& space) {
  const std::int64_t width = padded_width(columns);
  const auto panels_of = [&](const Slice& slice) { return &space.panels[slice.first_level * width]; };
  const std::vector<Sweep> sweeps = sweeps_of(sum);
  for (const Sweep& sweep : sweeps) {
    for (const Slice& slice : sweep)
      HALFTUNE_FOR_TYPE(pack_panels, slice.term->right.type)(slice, columns, panels_of(slice));
    for (std::int64_t index = 0; index * patch_rows < rows.count; ++index) {
      const Stretch strip = rows.piece(index, patch_rows);
      float* sums = &space.sums[sweeps.size() == 1 ? 0 : index * patch_rows * width];
      for (const Slice& slice : sweep)
        multiply_slice(slice, strip, width, panels_of(slice), sums, &slice != sweeps.front().data());
      if (&sweep == &sweeps.back()) HALFTUNE_FOR_TYPE(store_tile, sum.result_type)(sum, strip, columns, sums);
    }
  }
}

}  // namespace

Tiling tiling_for(const ProductSum& sum, std::int64_t threads) {
  constexpr std::int64_t tiles_for_each_thread = 4;
  constexpr std::int64_t fewest_tile_rows = 20 * patch_rows;  // that repay the packing
  const std::int64_t across = divided_up(sum.columns, tile_width(sum));
  // A single sweep keeps no sums, so that its tile may be of any height.
  const std::int64_t most_rows = sum.in_pairs                 ? paired_tile_rows
                                 : sweeps_of(sum).size() == 1 ? sum.rows
                                                              : most_tile_rows;
  const std::int64_t down =
      std::max(divided_up(sum.rows, most_rows),
               std::min(divided_up(threads * tiles_for_each_thread, across), sum.rows / fewest_tile_rows));
  const std::int64_t height = divided_up(divided_up(sum.rows, down), patch_rows) * patch_rows;
  return {height, across, across * divided_up(sum.rows, height)};
}

void compute_tile(const ProductSum& sum, const Tiling& tiling, std::int64_t tile) {
  thread_local const auto space = std::make_unique<Workspace>();
  const Stretch rows = Stretch{0, sum.rows}.piece(tile / tiling.across, tiling.height);
  const Stretch columns = Stretch{0, sum.columns}.piece(tile % tiling.across, tile_width(sum));
  if (!sum.in_pairs) return compute_widened_tile(sum, rows, columns, *space);
  const std::int64_t width = padded_width(columns);
  std::fill_n(space->sums.begin(), rows.count * width, 0.0F);
  for (const ProductTerm& term : sum.terms) add_paired_term(term, rows, columns, space->sums.data(), width);
  if (sum.result_type == Precision::bf16)
    return store_paired_tile(sum, rows, columns, space->sums.data(), width);
  HALFTUNE_FOR_TYPE(store_tile, sum.result_type)(sum, rows, columns, space->sums.data());
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)

#else

halftune::Tiling halftune::tiling_for(const ProductSum&, std::int64_t) { throw std::logic_error("no AVX2"); }

void halftune::compute_tile(const ProductSum&, const Tiling&, std::int64_t) {
  throw std::logic_error("no AVX2");
}

#endif
