#include "nn/ops/vector_products.h"

#include <ATen/ATen.h>

#include "base/rounding.h"
#include "nn/cuda/vector_products.h"
#include "nn/fast_path.h"
#include "nn/launch.h"

namespace halftune {
namespace {

using VectorArguments = cuda::VectorProductsArguments;

// Narrower rows would leave some of a block's threads idle.
constexpr std::int64_t narrowest_vector = std::int64_t{VectorArguments::threads} * cuda::pack_size;

const FastPart fast_vectors("one token's products", [](TrialInputs& trial) {
  const auto term = [&](std::int64_t inputs, std::int64_t outputs, double scale, std::int64_t first) {
    return Factors{trial.normal({1, inputs}, trial.half),
                   trial.normal({outputs, inputs}, trial.half, 1 / std::sqrt(inputs)).t(), scale, first};
  };
  return std::vector{summed_products({term(4104, 13, 1, 0), term(24, 6, 0.5, 3)},
                                     trial.normal({13}, trial.half), trial.half),
                     summed_products({term(narrowest_vector, 14, 1, 0)}, {}, at::kFloat)};
});

bool lies_in_packs(const at::Tensor& matrix, at::ScalarType dtype) {
  return matrix.scalar_type() == dtype && matrix.is_contiguous() && matrix.size(1) % cuda::pack_size == 0 &&
         reinterpret_cast<std::uintptr_t>(matrix.const_data_ptr()) % 16 == 0;
}

}  // namespace

at::Tensor vector_products(const std::vector<Factors>& terms, const at::Tensor& bias, at::ScalarType dtype) {
  const at::Tensor& input = terms.front().left;
  const auto suits = [&](const Factors& term) {
    return lies_in_packs(term.left, input.scalar_type()) &&
           lies_in_packs(term.right.t(), input.scalar_type());
  };
  if (input.size(0) != 1 || input.size(1) < narrowest_vector || input.element_size() != 2 ||
      input.is_meta() || terms.size() > VectorArguments::capacity || !fast_vectors.runs_on(input.device()) ||
      !std::ranges::all_of(terms, suits)) {
    return {};
  }
  const at::Tensor offsets = bias.defined() ? bias.contiguous() : bias;
  at::Tensor output = input.new_empty({1, terms.front().right.size(1)}, dtype);
  VectorArguments arguments{
      .type = cuda::array_of(input).type, .bias = cuda::array_of(offsets), .output = cuda::array_of(output)};
  std::ranges::transform(terms, arguments.terms, [](const Factors& term) {
    return cuda::VectorTerm{cuda::pointer_to<char>(term.left),
                            cuda::pointer_to<char>(term.right),
                            static_cast<int>(term.left.size(1) / cuda::pack_size),
                            static_cast<int>(term.first),
                            static_cast<int>(term.right.size(1)),
                            static_cast<float>(term.scale)};
  });
  cuda::launch(
      {"vector_products", "vector_products"}, input.device(),
      {.x = divided_up(output.size(1), VectorArguments::rows_at_once), .threads = VectorArguments::threads},
      arguments);
  return output;
}

}  // namespace halftune
