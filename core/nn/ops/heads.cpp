#include "nn/ops/heads.h"

#include <bit>

#include "nn/cpu/processor.h"
#include "nn/cpu/row_passes.h"
#include "nn/cuda/heads.h"
#include "nn/fast_path.h"
#include "nn/inference.h"
#include "nn/ops/rowwise.h"
#include "nn/ops/split.h"
#include "nn/remakeable.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

const FastPart fast_heads("rope and the heads' norms", [](TrialInputs& trial) {
  variable_list inputs;
  variable_list outputs;
  for (const auto& [width, pairing] : {std::pair<std::int64_t, Pairing>(22, Pairing::halves),
                                       {22, Pairing::neighbours},
                                       {64, Pairing::halves}}) {
    const auto stream = [&, width = width](std::int64_t tokens, std::optional<NormScale> weight_as) {
      const variable_list parts =
          split_views(inputs.emplace_back(trial.normal({2, tokens, 5 * width}, trial.half).requires_grad_()),
                      {3 * width, width, width});
      Projections own{{parts[0]}, {parts[1]}, {parts[2]}};
      for (Projected* normed : {&own.query, &own.key}) {
        if (weight_as)
          normed->norm = {false, 0.1, trial.half, trial.normal({width}, trial.half), {}, *weight_as};
      }
      return own;
    };
    const at::Tensor angles = trial.normal({5, 1, width / 2}, at::kFloat);
    const std::int64_t side = pairing == Pairing::neighbours ? 3 : 2;
    const Rotation rotation{at::stack({angles, angles}, side).flatten(2).cos(),
                            at::stack({-angles, angles}, side).flatten(2).sin(), pairing};
    const Heads heads = width == 64 ? heads_of(stream(5, std::nullopt), width, rotation)
                                    : heads_of(stream(2, NormScale::weight),
                                               stream(3, NormScale::one_plus_weight), width, rotation);
    outputs.insert(outputs.end(), {heads.query, heads.key, heads.value});
  }
  // Heads that turn in part, values with a norm of no weight, and queries alone.
  const auto tokens = [&] {
    return inputs.emplace_back(trial.normal({5, 2L * 46}, trial.half).requires_grad_());
  };
  const at::Tensor angles = trial.normal({5, 1, 10}, at::kFloat);
  const Rotation partial{at::cat({angles, angles}, 2).cos(), at::cat({-angles, angles}, 2).sin(),
                         Pairing::halves, trial.normal({5, 1, 1}, at::kFloat)};
  const Heads heads =
      heads_of({{tokens()}, {tokens()}, {tokens(), Norm{false, 0.1, trial.half}}}, 46, partial);
  outputs.insert(outputs.end(),
                 {heads.query, heads.key, heads.value, heads_of({{tokens()}}, 46, partial).query});
  return trial.with_gradients(outputs, inputs);
});

bool has_own_rope(const at::Tensor& heads, const Rotation& rotation) {
  return target_of(heads.device()).is_cpu() && kernels_run() && heads.size(-1) % 8 == 0 &&
         rotation.cosines.size(-1) % 16 == 0;
}

at::Tensor own_rope(const at::Tensor& heads, const Rotation& rotation, double direction) {
  const at::Tensor cosines = rotation.cosines.contiguous();
  const at::Tensor sines = rotation.sines.contiguous();
  const at::Tensor gains = rotation.query_gains.defined() ? rotation.query_gains.contiguous() : at::Tensor();
  TORCH_CHECK(cosines.size(0) == heads.size(-3) && cosines.size(-1) <= heads.size(-1),
              "A rotation does not fit its heads");
  at::Tensor result = heads.new_empty(heads.sizes());
  const TurnedRows arrays{precision_of(heads.scalar_type()),
                          heads.size(-1),
                          cosines.size(-1),
                          heads.size(-2),
                          heads.size(-3),
                          rotation.pairing == Pairing::halves,
                          static_cast<float>(direction),
                          cosines.const_data_ptr<float>(),
                          sines.const_data_ptr<float>(),
                          gains.defined() ? gains.const_data_ptr<float>() : nullptr,
                          heads.const_data_ptr(),
                          result.mutable_data_ptr()};
  for_stretches_of_rows(heads, [&](Stretch rows) { turn_rows(arrays, rows); });
  return result;
}

at::Tensor rotate_pairs(const at::Tensor& heads, const Rotation& rotation, double direction) {
  if (has_own_rope(heads, rotation)) return own_rope(heads.contiguous(), rotation, direction);
  const std::int64_t width = rotation.cosines.size(-1);
  const at::Tensor wide = heads.slice(-1, 0, width).to(at::kFloat);
  const at::Tensor partners = rotation.pairing == Pairing::halves
                                  ? wide.roll(width / 2, -1)
                                  : wide.unflatten(-1, {-1, 2}).flip(-1).flatten(-2);
  at::Tensor turned = (wide * rotation.cosines).addcmul_(partners, rotation.sines, direction);
  if (width < heads.size(-1)) turned = at::cat({turned, heads.slice(-1, width)}, -1);
  if (rotation.query_gains.defined()) turned.mul_(rotation.query_gains);
  return turned.to(heads.scalar_type());
}

struct Rotate : torch::autograd::Function<Rotate> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& heads, const Rotation& rotation) {
    context->save_for_backward({rotation.cosines, rotation.sines, rotation.query_gains});
    context->saved_data["pairing"] = static_cast<std::int64_t>(rotation.pairing);
    return rotate_pairs(heads, rotation, 1);
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    const Rotation rotation{saved[0], saved[1], static_cast<Pairing>(context->saved_data["pairing"].toInt()),
                            saved[2]};
    return {rotate_pairs(gradients[0], rotation, -1), {}};
  }
};

at::Tensor rope(const at::Tensor& heads, const Rotation& rotation) {
  if (!heads.is_meta())
    return heads.requires_grad() ? Rotate::apply(heads, rotation) : rotate_pairs(heads, rotation, 1);
  const std::int64_t scratch =
      has_own_rope(heads, rotation) ? 0 : (heads.element_size() < 4 ? 3 : 1) * wide_bytes(heads);
  return traced(
      at::empty_like(heads), {heads},
      {.saved = {rotation.cosines, rotation.sines}, .forward_scratch = scratch, .backward_scratch = scratch});
}

// The functions below take each stream's query, key and value in turn, or else a query alone.
constexpr std::size_t roles = 3;

bool is_turned(std::size_t role, const Rotation& rotation) { return role < 2 && rotation.cosines.defined(); }

// The parts that have norms are already of unit length.
at::Tensor finished_heads(variable_list parts, const std::vector<std::optional<Norm>>& norms,
                          const Rotation& rotation) {
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (const auto& norm = norms[index]) parts[index] = weighted(parts[index], *norm).to(norm->dtype);
  }
  const at::Tensor heads = parts.size() == 1 ? parts.front() : at::cat(parts, -3);
  parts.clear();
  // A view would keep the whole of a fused product for the backward pass.
  if (!rotation.cosines.defined()) return heads.contiguous();
  return rope(heads, rotation.rows(0, heads.size(-3)));
}

at::Tensor heads_plainly(std::vector<Projected>& all, std::size_t role, std::int64_t head_width,
                         const Rotation& rotation) {
  variable_list parts;
  std::vector<std::optional<Norm>> norms;
  for (std::size_t index = role; index < all.size(); index += roles) {
    at::Tensor& part =
        parts.emplace_back(std::exchange(all[index].tokens, {}).unflatten(-1, {-1, head_width}));
    std::optional<Norm>& norm = norms.emplace_back(all[index].norm);
    if (!norm) continue;
    // Only a backward pass needs the weight to come apart.
    const Norm unweighted{.epsilon = norm->epsilon, .dtype = norm->dtype};
    part = row_norm(part, Inference::is_on() ? *std::exchange(norm, {}) : unweighted);
  }
  Rotation own = is_turned(role, rotation) ? rotation : Rotation();
  if (role > 0) own.query_gains.reset();
  if (!norms.front()) return finished_heads(std::move(parts), norms, own);
  return remakeable(parts,
                    [norms, own](at::TensorList units) { return finished_heads(units.vec(), norms, own); });
}

// What the kernel's threads need to know of a head, with no parts yet.
cuda::HeadsArguments head_layout(std::int64_t head_width, const Rotation& rotation) {
  const bool turns = rotation.cosines.defined();
  const std::int64_t front = turns ? rotation.cosines.size(-1) : head_width;
  TORCH_CHECK(!turns || (rotation.cosines.dtype() == at::kFloat && front <= head_width),
              "A rotation must be fp32, and no wider than a head");
  const bool halves = turns && rotation.pairing == Pairing::halves;
  const std::int64_t split = halves ? front / 2 : rounded_up(divided_up(front, 2), cuda::pack_size);
  const std::int64_t threads =
      divided_up(split, cuda::pack_size) + divided_up(head_width - front, 2L * cuda::pack_size);
  return {.head_width = static_cast<int>(head_width),
          .front = static_cast<int>(front),
          .split = static_cast<int>(split),
          .lanes = static_cast<int>(std::bit_ceil(static_cast<unsigned>(threads))),
          .halves = halves};
}

// In the backward pass, the parts' tokens are those that have norms, and undefined otherwise.
void launch_heads(const char* kernel, const std::vector<Projected>& all, const variable_list& from,
                  const variable_list& to, std::int64_t head_width, const Rotation& rotation) {
  constexpr std::int64_t threads = 128;
  const auto by_token = [](const at::Tensor& rows) {
    return rows_of(rows.defined() ? rows.squeeze(1) : rows);
  };
  cuda::HeadsArguments arguments = head_layout(head_width, rotation);
  arguments.cosines = by_token(rotation.cosines);
  arguments.sines = by_token(rotation.sines);
  std::int64_t blocks = 0;
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (!to[index].defined()) continue;
    const Norm norm = all[index].norm.value_or(Norm());
    const std::int64_t first = index < roles ? 0 : from[index - roles].size(-2);
    const std::int64_t tokens = to[index].size(-2);
    const bool turned = is_turned(index % roles, rotation);
    TORCH_CHECK(!turned || first + tokens <= rotation.cosines.size(0), "A rotation has too few tokens");
    arguments.parts[arguments.part_count++] = {
        rows_of(from[index]),
        rows_of(to[index]),
        rows_of(norm.weight),
        rows_of(all[index].norm ? all[index].tokens : at::Tensor()),
        by_token(index % roles == 0 ? rotation.query_gains : at::Tensor()),
        norm.weight.defined() && norm.weight_as == NormScale::weight ? 0.0F : 1.0F,
        static_cast<float>(norm.epsilon),
        static_cast<unsigned>(blocks),
        static_cast<unsigned>(examples_in(to[index])),
        static_cast<unsigned>(tokens),
        static_cast<unsigned>(to[index].size(-1) / head_width),
        turned ? static_cast<int>(first) : -1};
    blocks += divided_up(to[index].numel() / head_width, threads / arguments.lanes);
  }
  cuda::launch({"heads", kernel}, from.front().device(), {.x = blocks, .threads = threads}, arguments);
}

// With all the streams' tokens.
at::Tensor empty_heads(const std::vector<Projected>& all, std::size_t role) {
  std::vector<std::int64_t> shape = all[role].tokens.sizes().vec();
  std::int64_t& tokens = shape[shape.size() - 2] = 0;
  std::optional<at::ScalarType> dtype;
  for (std::size_t index = role; index < all.size(); index += roles) {
    tokens += all[index].tokens.size(-2);
    const at::ScalarType own = all[index].norm ? all[index].norm->dtype : all[index].tokens.scalar_type();
    dtype = at::promote_types(dtype.value_or(own), own);
  }
  return all[role].tokens.new_empty(shape, *dtype);
}

// Each stream's part of the queries, keys and values.
variable_list by_stream(const variable_list& joined, const std::vector<std::int64_t>& lengths) {
  variable_list parts;
  parts.reserve(lengths.size());
  for (std::size_t index = 0; index < lengths.size(); ++index)
    parts.push_back(
        joined[index % roles].narrow(-2, index < roles ? 0 : lengths[index - roles], lengths[index]));
  return parts;
}

// Values that need no copy are still an output, so that the one kernel gathers all three gradients. The norms
// keep the product that those values are a view of.
bool passes_values(const std::vector<Projected>& all) {
  return all.size() == roles && all[1].norm && !all[2].norm;
}

struct FusedHeads : torch::autograd::Function<FusedHeads> {
  struct Memo {
    std::vector<Projected> all;  // without their tokens
    std::vector<std::int64_t> lengths;
    std::vector<std::optional<GradientPlace>> places;
    std::int64_t head_width;
    Pairing pairing;
  };

  static variable_list forward(AutogradContext* context, at::TensorList inputs,
                               const std::vector<Projected>& all, std::int64_t head_width,
                               const Rotation& rotation) {
    Memo memo{.head_width = head_width, .pairing = rotation.pairing};
    variable_list saved;
    for (const auto& [tokens, norm] : all) {
      memo.all.push_back({{}, norm});
      memo.lengths.push_back(tokens.size(-2));
      memo.places.push_back(tokens.requires_grad() ? std::optional(GradientPlace(tokens)) : std::nullopt);
      saved.push_back(norm && tokens.requires_grad() ? tokens : at::Tensor());
    }
    variable_list outputs;
    for (std::size_t role = 0; role < std::min(roles, all.size()); ++role)
      outputs.push_back(role == 2 && passes_values(all) ? inputs[2] : empty_heads(all, role));
    variable_list targets = by_stream(outputs, memo.lengths);
    if (passes_values(all)) targets[2].reset();
    launch_heads("heads_forward", all, inputs.vec(), targets, head_width, rotation);
    saved.insert(saved.end(), {rotation.cosines, rotation.sines, rotation.query_gains});
    context->save_for_backward(saved);
    remember(context, std::move(memo));
    return outputs;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const Memo& memo = remembered<Memo>(context);
    const variable_list saved = context->get_saved_variables();
    std::vector<Projected> all = memo.all;
    variable_list result;
    for (const std::optional<GradientPlace>& place : memo.places) {
      all[result.size()].tokens = saved[result.size()];
      result.push_back(place ? place->take() : at::Tensor());
    }
    std::ranges::transform(gradients, gradients.begin(), with_contiguous_rows);
    launch_heads("heads_backward", all, by_stream(gradients, memo.lengths), result, memo.head_width,
                 {saved[all.size()], saved[all.size() + 1], memo.pairing, saved[all.size() + 2]});
    result.resize(result.size() + 3);
    return result;
  }
};

at::Tensor traced_heads(const std::vector<Projected>& all, std::size_t role, const Rotation& rotation) {
  if (role == 2 && passes_values(all)) return all[role].tokens;
  variable_list inputs;
  Cost cost{.saved = {rotation.cosines, rotation.sines}};
  for (std::size_t index = role; index < all.size(); index += roles) {
    inputs.push_back(all[index].tokens);
    if (all[index].norm) cost.saved.push_back(all[index].tokens);
  }
  return traced(empty_heads(all, role), inputs, cost);
}

variable_list heads_by_kernel(std::vector<Projected>& all, std::int64_t head_width,
                              const Rotation& rotation) {
  variable_list inputs;
  for (Projected& part : all) inputs.push_back(part.tokens = with_contiguous_rows(part.tokens));
  variable_list outputs;
  if (inputs[0].is_meta()) {
    for (std::size_t role = 0; role < std::min(roles, all.size()); ++role)
      outputs.push_back(traced_heads(all, role, rotation));
  } else {
    outputs = FusedHeads::apply(at::TensorList(inputs), all, head_width, rotation);
  }
  for (at::Tensor& output : outputs) output = output.unflatten(-1, {-1, head_width});
  return outputs;
}

Heads heads_of_streams(std::span<Projections> streams, std::int64_t head_width, const Rotation& rotation) {
  std::vector<Projected> all;
  for (Projections& stream : streams) {
    for (Projected* part : {&stream.query, &stream.key, &stream.value}) {
      if (part->tokens.defined()) all.push_back(std::move(*part));
    }
  }
  const auto trains = [](const Projected& part) { return part.norm && part.norm->weight.requires_grad(); };
  variable_list outputs;
  if (fast_heads.runs_on(all[0].tokens.device()) &&
      head_layout(head_width, rotation).lanes <= cuda::warp_size && std::ranges::none_of(all, trains)) {
    outputs = heads_by_kernel(all, head_width, rotation);
  } else {
    for (std::size_t role = 0; role < std::min(roles, all.size()); ++role)
      outputs.push_back(heads_plainly(all, role, head_width, rotation));
  }
  outputs.resize(roles);
  return {outputs[0], outputs[1], outputs[2]};
}

}  // namespace

Rotation Rotation::rows(std::int64_t first, std::int64_t count) const {
  Rotation part = *this;
  for (at::Tensor* tensor : {&part.cosines, &part.sines, &part.query_gains}) {
    if (tensor->defined() && tensor->size(0) != count) *tensor = tensor->narrow(0, first, count);
  }
  return part;
}

Heads heads_of(Projections stream, std::int64_t head_width, const Rotation& rotation) {
  return heads_of_streams({&stream, 1}, head_width, rotation);
}

Heads heads_of(Projections first, Projections second, std::int64_t head_width, const Rotation& rotation) {
  std::array both = {std::move(first), std::move(second)};
  return heads_of_streams(both, head_width, rotation);
}

}  // namespace halftune
