#include "nn/cpu/paired_product.h"

#ifdef __x86_64__

#include <memory>

#include "nn/cpu/lanes.h"

#define HALFTUNE_AVX512 __attribute__((target("avx2,fma,f16c,avx512f,avx512bw,avx512vl,avx512bf16")))

// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays): registers cannot be held in a std::array.
namespace halftune {
namespace {

constexpr std::int64_t wide_lanes = 16;
constexpr std::int64_t strip_rows = 6;
constexpr std::int64_t panel_vectors = 4;
constexpr std::int64_t panel_columns = panel_vectors * wide_lanes;
constexpr std::int64_t most_pairs = 384;  // so that the panels stay in the L2 cache

// Each panel is [pairs, panel_columns]. A word holds one column's values at two successive levels.
struct alignas(64) PairPanels {
  std::array<std::uint32_t, most_pairs * paired_tile_columns> words;

  std::uint32_t* at(std::int64_t pair, std::int64_t column) {
    return &words[(column / panel_columns * most_pairs + pair) * panel_columns + column % panel_columns];
  }
};

// With zeros after the first `count`.
HALFTUNE_AVX512 inline __m256i load_halves(const std::uint16_t* from, std::int64_t count) {
  return _mm256_maskz_loadu_epi16((1U << std::clamp<std::int64_t>(count, 0, wide_lanes)) - 1, from);
}

// The form with no mask makes g++ 12 warn of its own header.
HALFTUNE_AVX512 inline __m512i load_words(const std::uint16_t* from, std::int64_t count) {
  return _mm512_maskz_cvtepu16_epi32(0xffff, load_halves(from, count));
}

HALFTUNE_AVX512 void pack_pairs(const MatrixView& right, Stretch depth, Stretch columns, std::int64_t width,
                                PairPanels& panels) {
  // Weights come from main memory, in pieces too short for the CPU to foresee.
  constexpr std::int64_t levels_ahead = 8;
  const auto* corner = static_cast<const std::uint16_t*>(right.data) + depth.first * right.row_step +
                       columns.first * right.column_step;
  if (right.column_step == 1) {
    for (std::int64_t level = 0; level < depth.count; level += 2) {
      const bool whole = level + 1 < depth.count;
      const std::uint16_t* first = corner + level * right.row_step;
      const std::uint16_t* second = whole ? first + right.row_step : first;
      const std::int64_t ahead = level + levels_ahead + 1 < depth.count ? levels_ahead * right.row_step : 0;
      for (std::int64_t column = 0; column < width; column += wide_lanes) {
        __builtin_prefetch(first + ahead + column);
        __builtin_prefetch(second + ahead + column);
        const __m512i low = load_words(first + column, columns.count - column);
        const __m512i high = load_words(second + column, whole ? columns.count - column : 0);
        _mm512_store_si512(panels.at(level / 2, column), low | high << 16);
      }
    }
    return;
  }
  for (std::int64_t column = 0; column < width; column += lanes) {
    for (std::int64_t level = 0; level < depth.count; level += 2 * lanes) {
      __m256 square[lanes];
#pragma GCC unroll 8
      for (std::int64_t lane = 0; lane < lanes; ++lane) {
        // Past the edge, the last column is computed again and never stored.
        const std::int64_t source = std::min(column + lane, columns.count - 1);
        __builtin_prefetch(corner + std::min(source + lanes, columns.count - 1) * right.column_step + level);
        square[lane] = _mm256_castsi256_ps(
            load_halves(corner + source * right.column_step + level, depth.count - level));
      }
      transpose_lanes(square);
#pragma GCC unroll 8
      for (std::int64_t lane = 0; lane < lanes; ++lane)
        _mm256_store_ps(reinterpret_cast<float*>(panels.at(level / 2 + lane, column)), square[lane]);
    }
  }
}

// Asks for a part of the right matrix a little at a time, so that it comes from memory during the products.
class Foresight {
 public:
  Foresight(const MatrixView& right, Stretch depth, Stretch columns, std::int64_t turns) {
    const bool by_rows = right.column_step == 1;
    next_ = static_cast<const std::uint16_t*>(right.data) + depth.first * right.row_step +
            columns.first * right.column_step;
    step_ = by_rows ? right.row_step : right.column_step;
    length_ = by_rows ? columns.count : depth.count;
    runs_ = depth.count <= 0 ? 0 : by_rows ? depth.count : columns.count;
    runs_each_turn_ = divided_up(runs_, turns);
  }

  void take_turn() {
    constexpr std::int64_t line = 32;
    for (std::int64_t run = 0; run < runs_each_turn_ && runs_ > 0; ++run, --runs_, next_ += step_) {
      for (std::int64_t at = 0; at < length_; at += line) __builtin_prefetch(next_ + at, 0, 1);
    }
  }

 private:
  const std::uint16_t* next_;
  std::int64_t step_, length_, runs_, runs_each_turn_;
};

struct PairPatch {
  const std::uint16_t* left;
  std::int64_t left_step;
  const std::uint32_t* panel;
  std::int64_t pairs;
  float* sums;
  std::int64_t sums_step;
  std::array<const std::uint16_t*, 2> later_rows;  // of the left matrix, to be fetched meanwhile
};

// Its sums fill at most 24 of the 32 registers.
template <std::int64_t Rows, std::int64_t Vectors>
HALFTUNE_AVX512 void multiply_pairs(const PairPatch& patch) {
  __m512 sums[Rows * Vectors] = {};
  const std::uint16_t* left = patch.left;
  const std::int64_t step = patch.left_step;
  constexpr std::int64_t line_pairs = 16;
  const std::uint32_t* panel = patch.panel;
  for (std::int64_t pair = 0; pair < patch.pairs; pair += line_pairs) {
    // Only the panels stay in the L2 cache. The rest is asked for a line at a time.
    __builtin_prefetch(patch.later_rows[0] + 2 * pair, 0, 2);
    __builtin_prefetch(patch.later_rows[1] + 2 * pair, 0, 2);
    const std::int64_t index = pair / line_pairs % (Rows * Vectors);
    __builtin_prefetch(patch.sums + index / Vectors * patch.sums_step + index % Vectors * wide_lanes, 1, 2);
    for (const std::uint32_t* end = panel + std::min(line_pairs, patch.pairs - pair) * panel_columns;
         panel < end; panel += panel_columns, left += 2) {
      __m512bh line[Vectors];
#pragma GCC unroll 4
      for (std::int64_t vector = 0; vector < Vectors; ++vector)
        line[vector] = reinterpret_cast<__m512bh>(_mm512_load_si512(panel + vector * wide_lanes));
#pragma GCC unroll 6
      for (std::int64_t row = 0; row < Rows; ++row) {
        int word = 0;
        std::memcpy(&word, left + row * step, sizeof word);
        const auto factor = reinterpret_cast<__m512bh>(_mm512_set1_epi32(word));
#pragma GCC unroll 4
        for (std::int64_t vector = 0; vector < Vectors; ++vector)
          sums[row * Vectors + vector] = _mm512_dpbf16_ps(sums[row * Vectors + vector], factor, line[vector]);
      }
    }
  }
#pragma GCC unroll 24
  for (std::int64_t index = 0; index < Rows * Vectors; ++index) {
    float* place = patch.sums + index / Vectors * patch.sums_step + index % Vectors * wide_lanes;
    _mm512_storeu_ps(place, _mm512_loadu_ps(place) + sums[index]);
  }
}

// By the numbers of rows and of vectors, less one.
template <std::int64_t Rows>
constexpr std::array by_vectors = {multiply_pairs<Rows, 1>, multiply_pairs<Rows, 2>, multiply_pairs<Rows, 3>,
                                   multiply_pairs<Rows, 4>};
constexpr std::array pair_kernels = {by_vectors<1>, by_vectors<2>, by_vectors<3>,
                                     by_vectors<4>, by_vectors<5>, by_vectors<6>};

HALFTUNE_AVX512 void round_row(const float* sums, const float* bias, std::int64_t count, std::uint16_t* to) {
  for (std::int64_t column = 0; column < count; column += wide_lanes) {
    const auto present = static_cast<__mmask16>((1U << std::min(count - column, wide_lanes)) - 1);
    __m512 values = _mm512_loadu_ps(sums + column);
    if (bias != nullptr) values += _mm512_maskz_loadu_ps(present, bias + column);
    _mm256_mask_storeu_epi16(to + column, present, reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(values)));
  }
}

}  // namespace

void store_paired_tile(const ProductSum& sum, Stretch rows, Stretch columns, const float* sums,
                       std::int64_t width) {
  constexpr std::int64_t rows_ahead = 8;
  constexpr std::int64_t line = 32;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    auto* to = static_cast<std::uint16_t*>(sum.result) + (rows.first + row) * sum.columns + columns.first;
    for (std::int64_t column = 0; row + rows_ahead < rows.count && column < columns.count; column += line)
      __builtin_prefetch(to + rows_ahead * sum.columns + column, 1);
    round_row(sums + row * width, sum.bias == nullptr ? nullptr : sum.bias + columns.first, columns.count,
              to);
  }
}

void add_paired_term(const ProductTerm& term, Stretch rows, Stretch columns, float* sums,
                     std::int64_t width) {
  thread_local const auto panels = std::make_unique<PairPanels>();
  const std::int64_t left_step = rounded_up(term.depth, 2);
  const std::int64_t even_depth =
      rounded_up(divided_up(term.depth, divided_up(term.depth, 2 * most_pairs)), 2 * lanes);
  for (std::int64_t level = 0; level < term.depth; level += even_depth) {
    const Stretch depth{level, std::min(even_depth, term.depth - level)};
    pack_pairs(term.right, depth, columns, width, *panels);
    Foresight foresight(term.right, Stretch{0, term.depth}.piece(level / even_depth + 1, even_depth), columns,
                        divided_up(rows.count, strip_rows) * divided_up(width, panel_columns));
    for (std::int64_t row = 0; row < rows.count; row += strip_rows) {
      const auto* left =
          static_cast<const std::uint16_t*>(term.left) + (rows.first + row) * left_step + level;
      for (std::int64_t column = 0; column < width; column += panel_columns) {
        foresight.take_turn();
        const auto of_next_strip = [&](std::int64_t which) {
          const std::int64_t within = std::min(2 * column / panel_columns + which, strip_rows - 1);
          return left + std::min(strip_rows + within, rows.count - row - 1) * left_step;
        };
        const auto multiply = pair_kernels[std::min(strip_rows, rows.count - row) - 1]
                                          [std::min(panel_vectors, (width - column) / wide_lanes) - 1];
        multiply({left,
                  left_step,
                  panels->at(0, column),
                  divided_up(depth.count, 2),
                  sums + row * width + column,
                  width,
                  {of_next_strip(0), of_next_strip(1)}});
      }
    }
  }
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)

#endif
