#include "nn/ops/row_norm.h"

#include <bit>

#include "nn/cuda/row_norm.h"
#include "nn/fast_path.h"
#include "nn/ops/rms_norm.h"
#include "nn/ops/rowwise.h"
#include "nn/ops/split.h"
#include "nn/remakeable.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

const FastPart fast_row_norm("LayerNorm and RMSNorm", [](TrialInputs& trial) {
  variable_list inputs;
  variable_list outputs;
  const auto input = [&](at::IntArrayRef shape, at::ScalarType dtype, double deviation = 1) {
    return inputs.emplace_back(trial.normal(shape, dtype, deviation).requires_grad_());
  };
  // Several rows for a warp, a block for a row, and several packs for a thread.
  for (const auto& [rows, width, dtype] :
       {std::tuple(5, 43, trial.half), {2, 328, at::kFloat}, {1, 4104, trial.half}}) {
    const auto of_example = [&, width = width] { return input({2, 1, width}, at::kFloat, 0.3); };
    Residual stream(input({2, rows, width}, dtype));
    stream.add(input({2, rows, width}, trial.half), of_example());
    outputs.push_back(stream.normed({.centred = true,
                                     .epsilon = 0.1,
                                     .dtype = trial.half,
                                     .weight = input({width}, at::kFloat),
                                     .bias = input({width}, at::kFloat),
                                     .modulation = {of_example(), of_example()}}));
    if (rows == 1) break;
    stream.add(input({2, rows, width}, trial.half));
    outputs.push_back(stream.normed({.epsilon = 0.1,
                                     .dtype = trial.half,
                                     .weight = input({width}, trial.half),
                                     .weight_as = NormScale::one_plus_weight}));
    stream.add(input({2, rows, width}, trial.half), of_example());
    const Norm of_update{.epsilon = 0.1, .dtype = trial.half, .weight = input({width}, trial.half)};
    outputs.push_back(stream.add_normed(input({2, rows, width}, trial.half), of_update, of_example()).sum());
    if (dtype == at::kFloat)
      outputs.push_back(stream.add_wide_norm(input({2, rows, width}, trial.half), of_update).sum());
  }
  return trial.with_gradients(outputs, inputs);
});

at::Tensor layer_normed(const at::Tensor& tokens, const at::Tensor& weight, const at::Tensor& bias,
                        double epsilon) {
  return normalised(tokens, weight, bias, [&](const at::Tensor& input, const auto& scale, const auto& shift) {
    if (!input.is_meta()) return at::layer_norm(input, scale.sizes(), scale, shift, epsilon);
    const at::Tensor rows = input.contiguous();
    return traced(at::empty_like(rows), {rows, scale, shift}, {.saved = {rows}});
  });
}

at::Tensor normed_plainly(const at::Tensor& tokens, const Norm& norm) {
  if (!norm.centred) return rms_norm(tokens, norm);
  if (norm.weight.defined()) return layer_normed(tokens.to(norm.dtype), norm.weight, norm.bias, norm.epsilon);
  return layer_normed(tokens, tokens.new_ones({tokens.size(-1)}), tokens.new_zeros({tokens.size(-1)}),
                      norm.epsilon);
}

// What one call of the kernel does, apart from its tensors.
struct NormCall {
  at::ScalarType sum_dtype = at::kFloat;
  std::optional<at::ScalarType> dtype;  // of the output. Unset for a sum alone.
  bool centred = false;
  float epsilon = 0;
  float weight_offset = 0;
  std::optional<double> update_epsilon;
  bool has_backward = false;

  bool keeps_update(const at::Tensor& gate) const { return update_epsilon || gate.requires_grad(); }
  bool keeps_unit() const {
    return has_backward && dtype && at::elementSize(*dtype) < at::elementSize(sum_dtype);
  }
};

// What both passes read, beside the rows.
struct NormTerms {
  at::Tensor gate, weight, scale, moments, update_moments;
};

std::pair<cuda::RowNormShared, cuda::Grid> norm_launch(const NormCall& call, const at::Tensor& tokens,
                                                       const NormTerms& terms) {
  const auto& [gate, weight, scale, moments, update_moments] = terms;
  // More threads might not find registers.
  constexpr std::int64_t most_lanes = 512;
  const std::int64_t packs = divided_up(tokens.size(-1), cuda::pack_size);
  const bool narrow = packs <= cuda::warp_size;
  const std::int64_t lanes =
      narrow ? static_cast<std::int64_t>(std::bit_ceil(static_cast<unsigned>(packs)))
             : rounded_up(divided_up(packs, divided_up(packs, most_lanes)), cuda::warp_size);
  const std::int64_t threads = narrow ? 128 : lanes;
  return {{static_cast<unsigned>(examples_in(tokens)), static_cast<unsigned>(tokens.size(-2)),
           static_cast<int>(tokens.size(-1)), static_cast<int>(lanes), rows_of(gate), rows_of(weight),
           rows_of(scale), call.weight_offset, call.centred, cuda::pointer_to<cuda::RowMoments>(moments),
           cuda::pointer_to<cuda::RowMoments>(update_moments)},
          {.x = divided_up(examples_in(tokens) * tokens.size(-2), threads / lanes), .threads = threads}};
}

// Over each example's rows, as [examples, 1, width]: the gradient, and its product with the operand.
variable_list sums_over_rows(const at::Tensor& gradient, const at::Tensor& operand,
                             const at::Tensor& moments) {
  const ChunkedSums parts(gradient);
  cuda::launch({"row_norm", "row_norm_sums"}, gradient.device(), parts.grid,
               cuda::RowNormSumsArguments{parts.arguments, rows_of(gradient), rows_of(operand),
                                          cuda::pointer_to<cuda::RowMoments>(moments)});
  return parts.sums.sum(1).chunk(2, 1);
}

// Its outputs are the sum, and then any norm's. Autograd sums each gradient down to its operand's shape.
struct FusedNorm : torch::autograd::Function<FusedNorm> {
  using Optional = std::optional<at::Tensor>;
  enum Operand { of_stream, of_update, of_gate, of_weight, of_bias, of_scale, of_shift, operand_count };

  struct Memo {
    NormCall call;
    std::array<bool, operand_count> trains{};
    std::optional<GradientPlace> for_update;  // unset if the stream's gradient serves
  };

  static variable_list forward(AutogradContext* context, const at::Tensor& stream, const Optional& any_update,
                               const Optional& any_gate, const Optional& any_weight, const Optional& any_bias,
                               const Optional& any_scale, const Optional& any_shift, const NormCall& call) {
    const auto own = [](const Optional& tensor) { return tensor.value_or(at::Tensor()); };
    const std::array operands = {stream,        own(any_update), own(any_gate), own(any_weight),
                                 own(any_bias), own(any_scale),  own(any_shift)};
    const auto& [_, update, gate, weight, bias, scale, shift] = operands;
    const auto rows_if = [&](bool wanted, at::ScalarType dtype) {
      return wanted ? stream.new_empty(stream.sizes(), dtype) : at::Tensor();
    };
    const at::Tensor sum = update.defined() ? rows_if(true, call.sum_dtype) : stream;
    const at::Tensor output = rows_if(call.dtype.has_value(), call.dtype.value_or(at::kFloat));
    const at::Tensor unit = rows_if(call.keeps_unit(), call.dtype.value_or(at::kFloat));
    const auto moments_if = [&](bool wanted) {
      return wanted ? stream.new_empty({stream.numel() / stream.size(-1), 2}, at::kFloat) : at::Tensor();
    };
    const NormTerms terms{gate, weight, scale, moments_if(call.dtype && call.has_backward),
                          moments_if(call.update_epsilon.has_value())};
    const auto [shared, grid] = norm_launch(call, stream, terms);
    cuda::launch({"row_norm", "row_norm"}, stream.device(), grid,
                 cuda::RowNormArguments{shared, rows_of(stream), rows_of(update), rows_of(bias),
                                        rows_of(shift), rows_of(sum), rows_of(unit), rows_of(output),
                                        call.epsilon, static_cast<float>(call.update_epsilon.value_or(0))});

    Memo memo{call};
    std::ranges::transform(operands, memo.trains.begin(),
                           [](const at::Tensor& each) { return each.requires_grad(); });
    if (memo.trains[of_update] && (gate.defined() || update.scalar_type() != call.sum_dtype))
      memo.for_update.emplace(update);
    remember(context, std::move(memo));
    const at::Tensor kept = unit.defined() || !call.dtype ? unit : sum;
    context->save_for_backward({kept, call.keeps_update(gate) ? update : at::Tensor(), bias, gate, weight,
                                scale, terms.moments, terms.update_moments});
    context->set_materialize_grads(false);
    if (!call.dtype) return {sum};
    return {sum, output};
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const auto& [call, trains, update_place] = remembered<Memo>(context);
    const variable_list saved = context->get_saved_variables();
    const auto& [kept, update, bias] = std::tie(saved[0], saved[1], saved[2]);
    const NormTerms terms{saved[3], saved[4], saved[5], saved[6], saved[7]};
    const auto& [gate, weight, scale, moments, update_moments] = terms;
    const at::Tensor for_sum = with_contiguous_rows(gradients[0]);
    const at::Tensor for_output = call.dtype ? with_contiguous_rows(gradients[1]) : at::Tensor();
    variable_list result(operand_count + 1);
    if (!for_sum.defined() && !for_output.defined()) return result;

    const at::Tensor fresh =
        for_output.defined() ? kept.new_empty(kept.sizes(), call.sum_dtype) : at::Tensor();
    const at::Tensor& total = result[of_stream] = fresh.defined() ? fresh : for_sum;
    if (update_place) result[of_update] = update_place->take();
    if (fresh.defined() || update_place) {
      const auto [shared, grid] = norm_launch(call, total, terms);
      cuda::launch({"row_norm", "row_norm_backward"}, total.device(), grid,
                   cuda::RowNormBackwardArguments{
                       shared, rows_of(fresh.defined() ? kept : fresh), call.keeps_unit(),
                       rows_of(call.update_epsilon ? update : at::Tensor()), rows_of(for_output),
                       rows_of(for_sum), rows_of(fresh), rows_of(result[of_update])});
    }
    if (trains[of_update] && !update_place) result[of_update] = total;
    if (trains[of_gate]) result[of_gate] = sums_over_rows(total, update, update_moments)[1];

    if (!fresh.defined() || std::ranges::count(std::span(trains).subspan(of_weight), true) == 0)
      return result;
    const variable_list sums = sums_over_rows(for_output, kept, call.keeps_unit() ? at::Tensor() : moments);
    const auto unmodulated = [](const at::Tensor& sum, const at::Tensor& by) {
      return by.defined() ? at::addcmul(sum, sum, by) : sum;
    };
    if (trains[of_weight]) result[of_weight] = unmodulated(sums[1], scale);
    if (trains[of_bias]) result[of_bias] = unmodulated(sums[0], scale);
    if (trains[of_shift]) result[of_shift] = sums[0];
    if (!trains[of_scale]) return result;
    at::Tensor& for_scale = result[of_scale] = sums[1];
    if (weight.defined())
      for_scale = call.weight_offset == 0 ? for_scale * weight : unmodulated(for_scale, weight);
    if (bias.defined()) for_scale = at::addcmul(for_scale, sums[0], bias);
    return result;
  }
};

variable_list traced_fused_norm(const at::Tensor& stream, const at::Tensor& update, const at::Tensor& gate,
                                const Norm& norm, const NormCall& call) {
  const at::Tensor sum =
      update.defined() ? traced(stream.new_empty(stream.sizes(), call.sum_dtype), {stream, update, gate},
                                {.saved = {gate, call.keeps_update(gate) ? update : at::Tensor()}})
                       : stream;
  if (!call.dtype) return {sum};
  const at::Tensor output = sum.new_empty(sum.sizes(), *call.dtype);
  const auto& [scale, shift] = norm.modulation;
  return {sum, traced(output, {sum, norm.weight, norm.bias, scale, shift},
                      {.saved = {call.keeps_unit() ? at::Tensor() : sum, scale},
                       .saved_privately = call.keeps_unit() ? output.numel() * output.element_size() : 0})};
}

}  // namespace

Residual& Residual::add(at::Tensor update, at::Tensor gate) {
  sum();
  TORCH_CHECK(update.sizes() == tokens_.sizes(), "An update of ", update.sizes(), " for a stream of ",
              tokens_.sizes());
  update_ = std::move(update);
  gate_ = std::move(gate);
  return *this;
}

Residual& Residual::add_normed(const at::Tensor& update, const Norm& norm, const at::Tensor& gate) {
  // The kernel takes the weight as a part of the gate, and so keeps the stream's type.
  if (!gate.defined() || !fast_row_norm.runs_on(update.device())) return add(row_norm(update, norm), gate);
  add(update, weighted(gate, norm));
  update_epsilon_ = norm.epsilon;
  return *this;
}

Residual& Residual::add_wide_norm(const at::Tensor& update, const Norm& norm) {
  if (!fast_row_norm.runs_on(update.device())) return add(rms_norm(update, norm, /*wide=*/true));
  add(update, norm.weight_as == NormScale::weight ? norm.weight : norm.weight.to(at::kFloat) + 1);
  update_epsilon_ = norm.epsilon;
  return *this;
}

const at::Tensor& Residual::sum() {
  if (!update_.defined()) return tokens_;
  const at::ScalarType dtype = tokens_.scalar_type();
  if ((gate_.defined() || update_.scalar_type() != dtype) && fast_row_norm.runs_on(tokens_.device())) {
    by_kernel(nullptr);
    return tokens_;
  }
  tokens_ = gate_.defined() ? at::addcmul(tokens_, gate_.to(dtype), update_.to(dtype)) : tokens_ + update_;
  update_ = gate_ = at::Tensor();
  return tokens_;
}

at::Tensor Residual::normed(const Norm& norm) {
  if (fast_row_norm.runs_on(tokens_.device())) return by_kernel(&norm);
  if (!norm.modulation.scale.defined()) return normed_plainly(sum(), norm).to(norm.dtype);
  // From what the norm keeps.
  return remakeable({norm.centred ? sum() : rms_norm(sum(), {.epsilon = norm.epsilon, .dtype = norm.dtype})},
                    [norm](at::TensorList kept) {
                      return modulated(norm.centred ? normed_plainly(kept[0], norm) : weighted(kept[0], norm),
                                       norm.modulation)
                          .to(norm.dtype);
                    });
}

at::Tensor Residual::by_kernel(const Norm* norm) {
  const auto as_rows = [](const at::Tensor& tensor) {
    return with_contiguous_rows(tensor.dim() > 3 ? tensor.flatten(1, -2) : tensor);
  };
  const at::Tensor stream = as_rows(tokens_);
  const at::Tensor update = as_rows(std::exchange(update_, {}));
  const at::Tensor gate = std::exchange(gate_, {});
  const Norm own = norm == nullptr ? Norm() : *norm;
  const auto& [scale, shift] = own.modulation;
  const NormCall call{.sum_dtype = update.defined() && !gate.defined() ? at::result_type(stream, update)
                                                                       : stream.scalar_type(),
                      .dtype = norm == nullptr ? std::nullopt : std::optional(own.dtype),
                      .centred = own.centred,
                      .epsilon = static_cast<float>(own.epsilon),
                      .weight_offset = own.weight_as == NormScale::weight ? 0.0F : 1.0F,
                      .update_epsilon = std::exchange(update_epsilon_, {}),
                      .has_backward = at::GradMode::is_enabled() &&
                                      torch::autograd::any_variable_requires_grad(
                                          {stream, update, gate, own.weight, own.bias, scale, shift})};
  variable_list results = stream.is_meta() ? traced_fused_norm(stream, update, gate, own, call)
                                           : FusedNorm::apply(stream, if_defined(update), if_defined(gate),
                                                              if_defined(own.weight), if_defined(own.bias),
                                                              if_defined(scale), if_defined(shift), call);
  if (tokens_.dim() > 3) {
    for (at::Tensor& result : results) result = result.view(tokens_.sizes());
  }
  if (update.defined() || stream.requires_grad()) tokens_ = results.front();
  return results.back();
}

at::Tensor weighted(const at::Tensor& unit, const Norm& norm) {
  if (!norm.weight.defined()) return unit;
  // 1 + weight would lose most of a small weight in half precision.
  return norm.weight_as == NormScale::weight ? unit * norm.weight : at::addcmul(unit, unit, norm.weight);
}

at::Tensor modulated(const at::Tensor& tokens, const Modulation& modulation) {
  const auto& [scale, shift] = modulation;
  if (!scale.defined()) return tokens;
  const at::Tensor factor = (scale + 1).to(tokens.scalar_type());
  return shift.defined() ? at::addcmul(shift.to(tokens.scalar_type()), tokens, factor) : tokens * factor;
}

}  // namespace halftune
