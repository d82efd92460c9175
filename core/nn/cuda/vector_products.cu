// The sum of a few matrices' products with vectors. It is bound by reading the matrices.
#include "nn/cuda/device.cuh"
#include "nn/cuda/vector_products.h"

namespace halftune::cuda {

using RowSums = float[VectorProductsArguments::rows_at_once];

// Adds this thread's share of the term's products, for the outputs from `first` on.
__device__ inline void add_vector_term(RowSums& sums, VectorTerm term, Type type, int first) {
  constexpr int rows = VectorProductsArguments::rows_at_once;
  constexpr int threads = VectorProductsArguments::threads;
  constexpr int turns = 4;  // whose loads are under way together
  using Bits = Vector<unsigned>;
  const int row = first - term.first;
  if (row + rows <= 0 || row >= term.rows) return;
  for (auto start = static_cast<int>(threadIdx.x); start < term.packs; start += turns * threads) {
    Bits vector[turns];
    Bits matrix[turns][rows];
    // Beyond an end, they read the last again, since a branch would keep the loads apart.
    HALFTUNE_UNROLL for (int turn = 0; turn < turns; ++turn) {
      const int pack = least(start + turn * threads, term.packs - 1);
      vector[turn] = term.vector.as<Bits>()[pack];
      HALFTUNE_UNROLL for (int own = 0; own < rows; ++own) {
        const Index within = row + own < 0 ? 0 : least(row + own, term.rows - 1);
        matrix[turn][own] = term.matrix.as<Bits>()[within * term.packs + pack];
      }
    }
    HALFTUNE_UNROLL for (int turn = 0; turn < turns; ++turn) {
      const Pack inputs = unpacked({{vector[turn]}}, type);
      HALFTUNE_UNROLL for (int own = 0; own < rows; ++own) {
        const Pack weights = unpacked({{matrix[turn][own]}}, type);
        float product = 0;
        HALFTUNE_EACH(each) product += weights[each] * inputs[each];
        const bool counts = start + turn * threads < term.packs && row + own >= 0 && row + own < term.rows;
        sums[own] += counts ? product * term.scale : 0;
      }
    }
  }
}

HALFTUNE_KERNEL(vector_products, VectorProductsArguments) {
  constexpr int rows = VectorProductsArguments::rows_at_once;
  const int first = static_cast<int>(blockIdx.x) * rows;
  RowSums sums{};
  // NOLINTNEXTLINE(modernize-loop-convert): the arguments' address might move them to local memory
  HALFTUNE_UNROLL for (int index = 0; index < VectorProductsArguments::capacity; ++index) {
    // With the type as a constant, unpacking takes no branch.
    if (given.type == Type::fp16) {
      add_vector_term(sums, given.terms[index], Type::fp16, first);
    } else {
      add_vector_term(sums, given.terms[index], Type::bf16, first);
    }
  }
  HALFTUNE_UNROLL for (int own = 0; own < rows; ++own) {
    const float sum = over_block(sums[own]);
    const int row = first + own;
    if (threadIdx.x == 0 && row < given.terms[0].rows)
      store(given.output, row, given.bias ? sum + load(given.bias, row) : sum);
  }
}

}  // namespace halftune::cuda
