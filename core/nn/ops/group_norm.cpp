#include "nn/ops/group_norm.h"

#include "nn/cuda/group_norm.h"
#include "nn/fast_path.h"
#include "nn/ops/rowwise.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

const FastPart fast_group_norm("GroupNorm", [](TrialInputs& trial) {
  variable_list inputs;
  variable_list outputs;
  const auto input = [&](at::IntArrayRef shape, at::ScalarType dtype) {
    return inputs.emplace_back(trial.normal(shape, dtype).requires_grad_());
  };
  const auto add = [&](const at::Tensor& map, std::int64_t groups, After after) {
    outputs.push_back(group_norm(
        map,
        {groups, 0.1, map.scalar_type(), input({map.size(1)}, at::kFloat), input({map.size(1)}, at::kFloat),
         after == After::silu ? input({map.size(0), map.size(1)}, map.scalar_type()) : at::Tensor(), after}));
  };
  // Channels-last in two chunks and in two tiles, and then planar.
  add(input({1, 13, 11, 21}, trial.half).permute({0, 3, 1, 2}), 3, After::silu);
  add(input({2, 3, 3, 72}, trial.half).permute({0, 3, 1, 2}), 2, After::nothing);
  add(input({1, 4, 5, 7}, at::kFloat), 2, After::silu);
  return trial.with_gradients(outputs, inputs);
});

// A map as [examples, pixels, channels], or as [examples, channels, pixels] if it is planar.
at::Tensor rows_of_map(const at::Tensor& map, bool planar) {
  return with_contiguous_rows(planar ? map.flatten(2) : map.permute({0, 2, 3, 1}).flatten(1, 2));
}

bool is_planar(const at::Tensor& map) { return map.suggest_memory_format() == at::MemoryFormat::Contiguous; }

at::Tensor map_like(const at::Tensor& map, at::ScalarType dtype) {
  return at::empty(map.sizes(), map.options().dtype(dtype), map.suggest_memory_format());
}

// Writes the output, or given its gradient the map's, and returns the sums by channel. The first two of the
// statistics are the forward pass's to write.
at::Tensor run_group_norm(const at::Tensor& map, const GroupNorming& norm, const at::Tensor& statistics,
                          const at::Tensor& for_output, const at::Tensor& result) {
  const bool planar = is_planar(map);
  const bool backward = for_output.defined();
  const at::Tensor rows = rows_of_map(map, planar);
  const at::Tensor gradient = backward ? rows_of_map(for_output, planar) : at::Tensor();
  const at::Tensor offset =
      norm.offset.defined() ? with_contiguous_rows(norm.offset.unsqueeze(1)) : at::Tensor();
  const ChunkedSums parts(rows, planar);
  const std::int64_t packs = rows.size(0) * rows.size(1) * divided_up(rows.size(2), cuda::pack_size);
  const cuda::GroupNormArguments arguments{parts.arguments,
                                           rows_of(rows),
                                           rows_of(gradient),
                                           rows_of(rows_of_map(result, planar)),
                                           rows_of(offset),
                                           rows_of(norm.weight),
                                           rows_of(norm.bias),
                                           rows_of(statistics[0]),
                                           rows_of(statistics[1]),
                                           rows_of(statistics[2]),
                                           rows_of(statistics[3]),
                                           static_cast<int>(map.size(1) / norm.groups),
                                           packs,
                                           static_cast<float>(norm.epsilon),
                                           norm.after == After::silu};
  const auto launch = [&](const char* name, cuda::Grid grid) {
    cuda::launch({"group_norm", name}, map.device(), grid, arguments);
  };
  launch(backward ? "group_norm_gradient_sums" : "group_norm_sums", parts.grid);
  launch("group_norm_statistics", {map.size(0) * norm.groups});
  launch(backward ? "group_norm_backward" : "group_norm_apply", cuda::Grid::over(packs));
  return parts.sums;
}

struct FusedGroupNorm : torch::autograd::Function<FusedGroupNorm> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& map, const at::Tensor& weight,
                            const at::Tensor& bias, const std::optional<at::Tensor>& /*offset*/,
                            const GroupNorming& norm) {
    const at::Tensor statistics = map.new_empty({4, map.size(0), 1, map.size(1)}, at::kFloat);
    at::Tensor output = map_like(map, norm.dtype);
    run_group_norm(map, norm, statistics, {}, output);
    context->save_for_backward({map, weight, bias, statistics});
    remember(context, GroupNorming{.groups = norm.groups, .after = norm.after});
    context->saved_data["offset_trains"] = norm.offset.requires_grad();
    return output;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    GroupNorming norm = remembered<GroupNorming>(context);
    norm.weight = saved[1];
    norm.bias = saved[2];
    variable_list result(5);
    result[0] = map_like(saved[0], saved[0].scalar_type());
    const at::Tensor parts = run_group_norm(saved[0], norm, saved[3], gradients[0], result[0]);
    if (norm.weight.requires_grad() || norm.bias.requires_grad()) {
      const at::Tensor sums = parts.flatten(0, 1).sum(0);
      result[1] = sums[1];
      result[2] = sums[0];
    }
    if (context->saved_data["offset_trains"].toBool()) result[3] = result[0].sum(at::IntArrayRef{2, 3});
    return result;
  }
};

}  // namespace

at::Tensor group_norm(at::Tensor map, const GroupNorming& norm) {
  if (fast_group_norm.runs_on(map.device())) {
    TORCH_CHECK(map.size(1) % norm.groups == 0, norm.groups, " groups cannot share ", map.size(1),
                " channels");
    if (!map.is_meta())
      return FusedGroupNorm::apply(map, norm.weight, norm.bias, if_defined(norm.offset), norm);
    return traced(map_like(map, norm.dtype), {map, norm.weight, norm.bias, norm.offset}, {.saved = {map}});
  }
  // Each step lets go of the map before it.
  if (norm.offset.defined()) map = map + norm.offset.unsqueeze(2).unsqueeze(3);
  map = normalised(map.to(norm.dtype), norm.weight, norm.bias,
                   [&](const at::Tensor& input, const auto& scale, const auto& shift) {
                     if (!input.is_meta())
                       return at::group_norm(input, norm.groups, scale, shift, norm.epsilon);
                     const at::Tensor own = target_of(input.device()).is_cpu() ? input : input.contiguous();
                     return traced(at::empty_like(own), {own, scale, shift}, {.saved = {own}});
                   });
  if (norm.after == After::nothing) return map;
  return map.requires_grad() ? at::silu(map) : at::silu_(map);
}

}  // namespace halftune
