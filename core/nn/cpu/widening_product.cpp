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

struct alignas(64) Workspace {
  std::array<float, paired_tile_rows * paired_tile_columns> sums;
  std::array<float, most_depth * tile_columns> panels;  // each is [depth, patch_columns]
};

std::int64_t tile_width(const ProductSum& sum) { return sum.in_pairs ? paired_tile_columns : tile_columns; }

std::int64_t padded_width(Stretch columns) { return rounded_up(columns.count, patch_columns); }

template <Precision Type>
HALFTUNE_AVX2 void pack_panels(const MatrixView& right, Stretch depth, Stretch columns, float* panels) {
  // Weights come from main memory, in pieces too short for the CPU to foresee.
  constexpr std::int64_t levels_ahead = 16;
  const auto* corner = static_cast<const Stored<Type>*>(right.data) + depth.first * right.row_step +
                       columns.first * right.column_step;
  const std::int64_t width = padded_width(columns);
  const auto place = [&](std::int64_t level, std::int64_t column) {
    return panels + (column / patch_columns * most_depth + level) * patch_columns + column % patch_columns;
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

HALFTUNE_AVX2 __attribute__((flatten)) void add_term(const ProductTerm& term, Stretch rows, Stretch columns,
                                                     Workspace& space) {
  const std::int64_t width = padded_width(columns);
  const std::int64_t even_depth = divided_up(term.depth, divided_up(term.depth, most_depth));
  for (std::int64_t level = 0; level < term.depth; level += even_depth) {
    const Stretch depth{level, std::min(even_depth, term.depth - level)};
    HALFTUNE_FOR_TYPE(pack_panels, term.right.type)(term.right, depth, columns, space.panels.data());
    for (std::int64_t row = 0; row < rows.count; row += patch_rows) {
      for (std::int64_t column = 0; column < columns.count; column += patch_columns) {
        multiply_strip<patch_rows, 2>(
            {.left = static_cast<const float*>(term.left) + rows.first * term.depth + level,
             .left_row_step = term.depth,
             .right = &space.panels[column * most_depth],
             .right_step = patch_columns,
             .sums = &space.sums[column],
             .sums_step = width,
             .depth = depth.count},
            row, std::min(row + patch_rows, rows.count), 0);
      }
    }
  }
}

template <Precision Type>
HALFTUNE_AVX2 void store_tile(const ProductSum& sum, Stretch rows, Stretch columns, const float* sums) {
  constexpr std::int64_t rows_ahead = 8;
  const std::int64_t width = padded_width(columns);
  for (std::int64_t row = 0; row < rows.count; ++row) {
    auto* to = static_cast<Stored<Type>*>(sum.result) + (rows.first + row) * sum.columns + columns.first;
    for (std::int64_t column = 0; column < columns.count; column += lanes) {
      const std::int64_t left = columns.count - column;
      if (row + rows_ahead < rows.count) __builtin_prefetch(to + rows_ahead * sum.columns + column);
      __m256 values = _mm256_load_ps(sums + row * width + column);
      if (sum.bias != nullptr) values += load_lanes<Precision::fp32>(sum.bias + columns.first + column, left);
      store_lanes<Type>(to + column, values, left);
    }
  }
}

}  // namespace

Tiling tiling_for(const ProductSum& sum, std::int64_t threads) {
  const std::int64_t tiles_for_each_thread = sum.in_pairs ? 4 : 8;
  constexpr std::int64_t fewest_tile_rows = 20 * patch_rows;  // that repay the packing
  const std::int64_t across = divided_up(sum.columns, tile_width(sum));
  const std::int64_t down =
      std::max(divided_up(sum.rows, sum.in_pairs ? paired_tile_rows : most_tile_rows),
               std::min(divided_up(threads * tiles_for_each_thread, across), sum.rows / fewest_tile_rows));
  const std::int64_t height = divided_up(divided_up(sum.rows, down), patch_rows) * patch_rows;
  return {height, across, across * divided_up(sum.rows, height)};
}

void compute_tile(const ProductSum& sum, const Tiling& tiling, std::int64_t tile) {
  thread_local const auto space = std::make_unique<Workspace>();
  const std::int64_t top = tile / tiling.across * tiling.height;
  const std::int64_t side = tile % tiling.across * tile_width(sum);
  const Stretch rows{top, std::min(tiling.height, sum.rows - top)};
  const Stretch columns{side, std::min(tile_width(sum), sum.columns - side)};
  const std::int64_t width = padded_width(columns);
  std::fill_n(space->sums.begin(), rows.count * width, 0.0F);
  for (const ProductTerm& term : sum.terms) {
    sum.in_pairs ? add_paired_term(term, rows, columns, space->sums.data(), width)
                 : add_term(term, rows, columns, *space);
  }
  if (sum.in_pairs && sum.result_type == Precision::bf16)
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
