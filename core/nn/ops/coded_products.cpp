#include "nn/ops/coded_products.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "device/cuda_loading.h"
#include "device/transfer.h"
#include "nn/cpu/stretch.h"
#include "nn/cuda/eight_bit.h"
#include "nn/fast_path.h"
#include "nn/launch.h"
#include "nn/noise.h"
#include "nn/ops/products.h"
#include "nn/storage/quantised.h"

namespace halftune {
namespace {

constexpr std::int64_t few_tokens = 4;
constexpr std::int64_t fewest_eight_bit_rows = 17;  // that _int_mm takes

// A layer's output and its input's gradient, with a bias and without.
std::vector<at::Tensor> try_coded_layers(TrialInputs& trial, Quantisation kind, std::int64_t tokens) {
  const auto keep = [&](const at::Tensor& bytes) {
    return plain_store(uploaded(bytes, trial.device), bytes.options().device(trial.device));
  };
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
  for (const auto& [height, width] : {std::pair(80, 48), {16, 1040}}) {
    const at::Tensor weight = normal_noise({height, width}, 1);
    const Store store =
        c10::make_intrusive<QuantisedStore>(kind, quantised(kind, weight), weight.sizes(), trial.half,
                                            Matmul::eight_bit, Dequantiser(trial.device), keep);
    inputs.push_back(trial.normal({tokens, width}, trial.half).requires_grad_());
    outputs.push_back(linear_product(inputs.back(), store,
                                     height > width ? trial.normal({height}, trial.half) : at::Tensor()));
  }
  return trial.with_gradients(outputs, inputs);
}

const FastPart fast_few_tokens("products of a few tokens", [](TrialInputs& trial) {
  std::vector<at::Tensor> results;
  for (const auto& [kind, tokens] :
       {std::pair(Quantisation::int8, 1), {Quantisation::fp8, 2}, {Quantisation::nf4, 3}})
    std::ranges::move(try_coded_layers(trial, kind, tokens), std::back_inserter(results));
  return results;
});

const FastPart fast_int8("int8 products", [](TrialInputs& trial) {
  return try_coded_layers(trial, Quantisation::int8, fewest_eight_bit_rows);
});

// Its sums are bf16, whatever the activations are.
const FastPart fast_fp8(
    "fp8 products",
    [](TrialInputs& trial) {
      if (!GpuFacts{.capability = cuda::capability_of(trial.device)}.is_ada_or_later())
        return std::vector<at::Tensor>();
      return try_coded_layers(trial, Quantisation::fp8, fewest_eight_bit_rows);
    },
    4 * 0x1p-8);

bool has_eight_bit_kernels(const QuantisedStore& weight) {
  return (weight.kind == Quantisation::int8 ? fast_int8 : fast_fp8).runs_on(weight.device());
}

bool takes_eight_bits(const at::Tensor& input, const QuantisedStore& weight) {
  return weight.eight_bit_products && input.size(0) >= fewest_eight_bit_rows;
}

// A few columns of a model's activations are far larger than the rest, and would leave those few of int8's
// levels. A rotation of both operands spreads them out, and leaves the product as it is. fp8 needs none, and
// gradients gain little by one.
at::Tensor rotated_groups(const at::Tensor& matrix) {
  const at::Tensor four = 0.5 - at::eye(4, matrix.options());
  const at::Tensor padded = at::constant_pad_nd(matrix, {0, -matrix.size(1) & (cuda::rotation_group - 1)});
  return padded.reshape({-1, cuda::rotation_group})
      .mm(at::kron(four, at::kron(four, four)))
      .view({matrix.size(0), -1});
}

// Activations, each column times any factor, or else the codes of an int8 weight under their scales.
struct RowsToQuantise {
  at::Tensor values;
  at::Tensor factors;
  at::Tensor scales;
  bool rotates = false;
};

QuantisedValues requantised(const QuantisedStore& weight, const RowsToQuantise& rows) {
  if (!has_eight_bit_kernels(weight)) {
    const at::Tensor wide = rows.values.to(at::kFloat, false, /*copy=*/true, at::MemoryFormat::Contiguous);
    if (rows.factors.defined()) wide.mul_(rows.factors.t());
    QuantisedValues result = quantised_rows(weight.kind, rows.rotates ? rotated_groups(wide) : wide);
    if (rows.scales.defined()) result.scales.mul_(rows.scales);
    return result;
  }
  const at::Tensor values = rows.values.stride(1) == 1 ? rows.values : rows.values.contiguous();
  const std::int64_t unit = rows.rotates ? cuda::rotation_group : 1;
  const std::int64_t width = divided_up(values.size(1), unit) * unit;
  QuantisedValues result{values.new_empty({values.size(0), width}, code_dtype(weight.kind)),
                         values.new_empty({values.size(0), 1}, at::kFloat)};
  // About four packs for each thread.
  const std::int64_t warps = divided_up(width, std::int64_t{4} * cuda::pack_size * cuda::warp_size);
  cuda::launch({"eight_bit", "quantise_rows"}, values.device(),
               {.x = values.size(0), .threads = std::min<std::int64_t>(warps, 8) * cuda::warp_size},
               cuda::RowQuantisingArguments{rows.scales.defined() ? cuda::Array() : cuda::array_of(values),
                                            for_kernels(weight.kind, {values, rows.scales}), values.stride(0),
                                            static_cast<int>(values.size(1)), cuda::array_of(rows.factors),
                                            rows.rotates, cuda::pointer_to<unsigned char>(result.codes),
                                            static_cast<int>(width), cuda::pointer_to<float>(result.scales)});
  return result;
}

// With scales of 1. The libraries read both operands only along the summed axis.
QuantisedValues transposed_codes(const QuantisedStore& weight, const at::Tensor& codes) {
  const std::int64_t rows = codes.size(0);
  const std::int64_t columns = codes.size(1);
  if (!has_eight_bit_kernels(weight)) return {codes.t(), codes.new_ones({columns, 1}, at::kFloat)};
  QuantisedValues result{codes.new_empty({columns, rows}), codes.new_empty({columns, 1}, at::kFloat)};
  cuda::launch({"eight_bit", "transpose_codes"}, codes.device(),
               {divided_up(columns, cuda::transposed_tile), divided_up(rows, cuda::transposed_tile)},
               cuda::TransposingArguments{cuda::pointer_to<unsigned char>(codes),
                                          cuda::pointer_to<unsigned char>(result.codes),
                                          cuda::pointer_to<float>(result.scales), static_cast<int>(rows),
                                          static_cast<int>(columns)});
  return result;
}

// Into which the rows are split, so that their sums take little room before they are rescaled.
std::int64_t pieces_of_sums(std::int64_t rows, std::int64_t columns) {
  return std::min(divided_up(rows * columns, std::int64_t{1} << 25), rows / fewest_eight_bit_rows);
}

// On Hopper, cuBLAS applies scales by row itself. Elsewhere LibTorch has other kernels for that, which are
// not tuned for each GPU.
bool library_rescales(Quantisation kind, at::ScalarType dtype, at::Device gpu) {
  return kind == Quantisation::fp8 && dtype == at::kBFloat16 && cuda::capability_of(gpu) / 10 == 9;
}

// left * transpose(right) + bias. As is usual for fp8, only the forward pass takes the coarser, faster sums.
at::Tensor eight_bit_product(const QuantisedStore& weight, const QuantisedValues& left,
                             const QuantisedValues& right, const at::Tensor& any_bias, at::ScalarType dtype,
                             bool forward) {
  const at::Tensor bias = any_bias.defined() ? any_bias.to(dtype).contiguous() : any_bias;
  if (!has_eight_bit_kernels(weight)) {
    const at::Tensor sums = left.codes.to(at::kFloat).mm(right.codes.to(at::kFloat).t());
    sums.mul_(left.scales).mul_(right.scales.t());
    return (bias.defined() ? sums.add_(bias) : sums).to(dtype);
  }
  if (library_rescales(weight.kind, dtype, weight.device())) {
    return at::_scaled_mm(left.codes, right.codes.t(), left.scales, right.scales.view({1, -1}),
                          bias.defined() ? std::optional(bias) : std::nullopt, std::nullopt, dtype, forward);
  }
  const bool integers = weight.kind == Quantisation::int8;
  const at::Tensor one = integers ? at::Tensor() : left.scales.new_ones({});
  at::Tensor result = left.codes.new_empty({left.codes.size(0), right.codes.size(0)}, dtype);
  for (std::int64_t first = 0;
       const at::Tensor& piece : result.tensor_split(pieces_of_sums(result.size(0), result.size(1)))) {
    const at::Tensor codes = left.codes.narrow(0, first, piece.size(0));
    const at::Tensor sums = integers ? at::_int_mm(codes, right.codes.t()).view(at::kFloat)
                                     : at::_scaled_mm(codes, right.codes.t(), one, one, std::nullopt,
                                                      std::nullopt, at::kBFloat16, forward);
    const std::int64_t packs = piece.numel() / cuda::pack_size;
    cuda::launch(
        {"eight_bit", "rescale_sums"}, result.device(), cuda::Grid::over(packs),
        cuda::RescalingArguments{cuda::array_of(sums), integers, cuda::pointer_to<float>(left.scales[first]),
                                 cuda::array_of(right.scales), cuda::array_of(bias), cuda::array_of(piece),
                                 static_cast<int>(result.size(1)), packs});
    first += piece.size(0);
  }
  return result;
}

at::Tensor few_tokens_product(const at::Tensor& input, const QuantisedStore& weight, const at::Tensor& bias) {
  const QuantisedValues stored = weight.stored();
  at::Tensor output = input.new_empty({input.size(0), weight.shape[0]});
  cuda::launch(
      {"decoding", "multiply_few_tokens"}, input.device(), cuda::Grid::over(output.numel() * cuda::warp_size),
      cuda::FewTokensArguments{for_kernels(weight.kind, stored), cuda::array_of(input), cuda::array_of(bias),
                               cuda::array_of(output), static_cast<int>(input.size(0)),
                               static_cast<int>(input.size(1)), static_cast<int>(output.size(1))});
  return output;
}

}  // namespace

bool multiplies_codes(const at::Tensor& input, const Store& weight) {
  const QuantisedStore* own = QuantisedStore::of(weight);
  if (own == nullptr) return false;
  TORCH_CHECK(input.size(1) * own->shape[0] == c10::multiply_integers(own->shape), "An input of the shape ",
              input.sizes(), " does not fit a weight of the shape ", at::IntArrayRef(own->shape));
  return takes_eight_bits(input, *own) ||
         (input.size(0) <= few_tokens && input.size(1) % cuda::pack_size == 0 &&
          fast_few_tokens.runs_on(input.device()));
}

at::Tensor coded_shape(const Store& weight) {
  const Untraced nothing;
  return at::empty(QuantisedStore::of(weight)->shape, at::dtype(at::kFloat).device(at::kMeta));
}

at::Tensor coded_product(const at::Tensor& input, const Store& weight, const at::Tensor& bias) {
  const QuantisedStore& own = *QuantisedStore::of(weight);
  if (!takes_eight_bits(input, own))
    return few_tokens_product(input.contiguous(), own, bias.defined() ? bias.contiguous() : bias);
  const bool rotates = own.kind == Quantisation::int8;
  QuantisedValues right = own.stored();
  if (rotates) right = requantised(own, {.values = right.codes, .scales = right.scales, .rotates = true});
  return eight_bit_product(own, requantised(own, {.values = input, .rotates = rotates}), right, bias,
                           input.scalar_type(), /*forward=*/true);
}

at::Tensor coded_input_gradient(const at::Tensor& gradient, const Store& weight) {
  const QuantisedStore& own = *QuantisedStore::of(weight);
  if (!takes_eight_bits(gradient, own))
    return summed_products({{gradient, own.values().flatten(1)}}, {}, gradient.scalar_type());
  // The weight's scales lie along the summed axis here, so the gradient takes them.
  const QuantisedValues stored = own.stored();
  const QuantisedValues left = requantised(own, {.values = gradient, .factors = stored.scales});
  return eight_bit_product(own, left, transposed_codes(own, stored.codes), {}, gradient.scalar_type(),
                           /*forward=*/false);
}

Cost coded_product_cost(const at::Tensor& input, const Store& weight) {
  const QuantisedStore& own = *QuantisedStore::of(weight);
  const std::int64_t rows = input.size(0);
  const std::int64_t values = c10::multiply_integers(own.shape);
  const double work = 2 * static_cast<double>(rows) * static_cast<double>(values);
  const at::Device device = target_of(input.device());
  if (!takes_eight_bits(input, own)) return {.backward_scratch = own.unpacking_bytes(device), .work = work};
  const bool integers = own.kind == Quantisation::int8;
  const auto scratch = [&](std::int64_t summed, std::int64_t columns, bool forward) {
    const std::int64_t left = rows * summed;
    const std::int64_t sums = rows * columns;
    if (!has_eight_bit_kernels(own)) {
      // It holds up to three fp32 copies of an operand that it rotates.
      const std::int64_t copies = integers && forward ? 3 : 2;
      return std::max({4 * copies * left + values, integers && forward ? 12 * values : 0,
                       5 * (left + values) + 4 * sums});
    }
    const std::int64_t sum_bytes = integers                                                  ? 4
                                   : library_rescales(own.kind, input.scalar_type(), device) ? 0
                                                                                             : 2;
    return left + (integers || !forward ? values : 0) + sum_bytes * sums / pieces_of_sums(rows, columns);
  };
  return {.forward_scratch = scratch(input.size(1), own.shape[0], true),
          .backward_scratch = scratch(own.shape[0], input.size(1), false),
          .work = work};
}

}  // namespace halftune
