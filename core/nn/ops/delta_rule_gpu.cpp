#include "nn/cuda/delta_rule.h"
#include "nn/fast_path.h"
#include "nn/ops/delta_rule_paths.h"
#include "nn/ops/rowwise.h"
#include "nn/ops/split.h"
#include "nn/trace.h"

namespace halftune {
namespace {

// Two chunks, which hold a text that is shorter than the convolution, an empty one, and one on their border.
const FastPart fast_delta_rule("the delta rule", [](TrialInputs& trial) {
  constexpr std::int64_t width = cuda::delta_width;
  const DeltaNetConfig config{1, 2, width, width, cuda::delta_taps};
  DeltaWeights weights{.config = config, .epsilon = 1e-6};
  weights.taps = trial.normal({config.taps, config.channels()}, at::kFloat, 0.5);
  weights.rates = trial.normal({2}, at::kFloat, 0.1).abs();
  weights.biases = trial.normal({2}, at::kFloat);
  weights.norm = trial.normal({width}, at::kFloat);
  const std::vector<std::int64_t> sizes = {config.channels(), 2 * width, 2, 2};
  const at::Tensor rows = trial.normal({47, config.channels() + 2 * width + 4}, trial.half).requires_grad_();
  const std::vector<at::Tensor> parts = split_views(rows, sizes);
  std::vector<at::Tensor> results = trial.with_gradients(
      {delta_rule(DeltaInputs::of(parts), weights, AttentionReach{{2, 0, 40, 5}})}, parts);
  DeltaNetState state{trial.normal({2, width, width}, at::kFloat, 0.1),
                      trial.normal({config.taps - 1, config.channels()}, trial.half)};
  results.push_back(
      delta_rule(DeltaInputs::of(rows.slice(0, 0, 5).split_with_sizes(sizes, 1)), weights, state));
  results.push_back(state.memory.to(trial.half));
  return results;
});

// What the kernels hand each other, as their arguments describe it.
struct DeltaRoom {
  DeltaRoom(const DeltaCall& call, bool backward) : chunks(divided_up(call.tokens(), cuda::delta_chunk)) {
    constexpr std::int64_t tokens = cuda::delta_chunk;
    constexpr std::int64_t width = cuda::delta_width;
    const DeltaNetConfig& config = call.weights.config;
    const auto make = [&](std::int64_t count, std::int64_t rows, std::int64_t columns,
                          at::ScalarType dtype = at::kHalf) {
      at::Tensor array = call.inputs.gates.new_empty({count, chunks, rows, columns}, dtype);
      bytes += static_cast<std::int64_t>(array.nbytes());
      return array;
    };
    heads = make(2 * config.key_heads + config.value_heads, tokens, width);
    squares = make(config.value_heads, 3 * tokens, tokens);
    factors =
        make(config.value_heads, sizeof(cuda::DeltaFactors) / sizeof(float) / tokens, tokens, at::kFloat);
    outputs = make(config.value_heads, tokens, width);
    if (!backward) return;
    written = make(config.value_heads, tokens, width);
    for_targets = make(config.value_heads, tokens, width);
    memories = make(config.value_heads, width, width);
    for_memories = make(config.value_heads, width, width);
    for_heads = make(2 * config.key_heads, tokens, width, at::kFloat);
  }

  std::int64_t chunks;
  std::int64_t bytes = 0;
  at::Tensor heads, squares, factors, outputs, written, for_targets, memories, for_memories, for_heads;
};

cuda::DeltaArguments::Inputs kernel_rows(const DeltaInputs& inputs) {
  return {rows_of(inputs.mixed), rows_of(inputs.gates), rows_of(inputs.writes), rows_of(inputs.decays)};
}

bool gpu_takes_delta_rule(const DeltaCall& call) {
  const DeltaNetConfig& config = call.weights.config;
  return config.key_width == cuda::delta_width && config.value_width == cuda::delta_width &&
         config.taps == cuda::delta_taps && call.inputs.gates.element_size() == 2 &&
         fast_delta_rule.runs_on(call.inputs.gates.device());
}

void run_delta_rule_on_gpu(const DeltaCall& call, const at::Tensor& output, const DeltaInputs& gradients) {
  using cuda::pointer_to;
  const DeltaWeights& weights = call.weights;
  const std::int64_t key_heads = weights.config.key_heads;
  const std::int64_t value_heads = weights.config.value_heads;
  const bool backward = gradients.mixed.defined();
  const DeltaRoom room(call, backward);
  const at::Tensor starts = call.starts();
  cuda::DeltaArguments arguments{.tokens = static_cast<int>(call.tokens()),
                                 .chunks = static_cast<int>(room.chunks),
                                 .key_heads = static_cast<int>(key_heads),
                                 .value_heads = static_cast<int>(value_heads),
                                 .starts = pointer_to<int>(starts),
                                 .texts = starts.defined() ? static_cast<int>(starts.size(0)) - 1 : 1,
                                 .earlier = static_cast<int>(call.inputs.mixed.size(0) - call.tokens()),
                                 .taps = pointer_to<float>(weights.taps),
                                 .rates = pointer_to<float>(weights.rates),
                                 .biases = pointer_to<float>(weights.biases),
                                 .norm = pointer_to<float>(weights.norm),
                                 .epsilon = static_cast<float>(weights.epsilon),
                                 .inputs = kernel_rows(call.inputs),
                                 .output = rows_of(output),
                                 .gradients = kernel_rows(gradients),
                                 .memory = pointer_to<float>(call.memory),
                                 .heads = pointer_to<std::uint16_t>(room.heads),
                                 .squares = pointer_to<std::uint16_t>(room.squares),
                                 .factors = pointer_to<cuda::DeltaFactors>(room.factors),
                                 .outputs = pointer_to<std::uint16_t>(room.outputs),
                                 .written = pointer_to<std::uint16_t>(room.written),
                                 .for_targets = pointer_to<std::uint16_t>(room.for_targets),
                                 .memories = pointer_to<std::uint16_t>(room.memories),
                                 .for_memories = pointer_to<std::uint16_t>(room.for_memories),
                                 .for_heads = pointer_to<float>(room.for_heads)};
  const auto launch = [&](cuda::Kernel kernel, std::int64_t blocks, std::int64_t heads,
                          std::int64_t threads) {
    cuda::launch(kernel, output.device(), {.x = blocks, .y = heads, .threads = threads}, arguments);
  };
  constexpr std::int64_t scan_blocks = cuda::delta_head_threads / cuda::delta_scan_threads;
  const std::int64_t all_heads = room.heads.size(0);
  launch({"delta_rows", "delta_convolve"}, room.chunks, all_heads, cuda::delta_row_threads);
  launch({"delta_chunks", "delta_squares"}, room.chunks, key_heads, cuda::delta_scan_threads);
  launch({"delta_scan", "delta_scan"}, scan_blocks, value_heads, cuda::delta_scan_threads);
  launch({"delta_rows", "delta_normalise"}, room.chunks, value_heads, cuda::delta_row_threads);
  if (!backward) return;
  const at::Tensor peaks = room.factors.select(2, -1).amax({1, 2});
  arguments.peaks = pointer_to<float>(peaks);
  launch({"delta_scan", "delta_scan_backward"}, scan_blocks, value_heads, cuda::delta_scan_threads);
  launch({"delta_chunks", "delta_gradients"}, room.chunks, key_heads, cuda::delta_head_threads);
  launch({"delta_rows", "delta_convolve_backward"}, divided_up(call.tokens(), cuda::delta_backward_rows),
         all_heads, cuda::delta_row_threads);
}

std::int64_t delta_scratch_on_gpu(const DeltaCall& call, bool backward) {
  const Untraced measuring;
  return DeltaRoom(call, backward).bytes;
}

}  // namespace

const DeltaKernels gpu_delta_kernels{gpu_takes_delta_rule, run_delta_rule_on_gpu, delta_scratch_on_gpu};

}  // namespace halftune
