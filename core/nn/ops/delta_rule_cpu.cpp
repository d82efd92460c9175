#include <ATen/Parallel.h>

#include "nn/cpu/delta_rule.h"
#include "nn/cpu/processor.h"
#include "nn/ops/delta_rule_paths.h"
#include "nn/ops/rowwise.h"
#include "nn/trace.h"

namespace halftune {
namespace {

bool cpu_takes_delta_rule(const DeltaCall& call) {
  const DeltaNetConfig& config = call.weights.config;
  return target_of(call.inputs.gates.device()).is_cpu() && kernels_run() && !call.texts.starts.defined() &&
         config.key_width % 8 == 0 && config.value_width % 8 == 0;
}

void run_delta_rule_on_cpu(const DeltaCall& call, const at::Tensor& output, const DeltaInputs& gradients) {
  // Of a matrix's last rows, one for each token.
  const auto rows = [&](const at::Tensor& matrix) {
    if (!matrix.defined()) return DeltaArrays::Rows();
    const std::int64_t earlier = (matrix.size(0) - call.tokens()) * matrix.stride(0) * matrix.element_size();
    return DeltaArrays::Rows{static_cast<char*>(matrix.data_ptr()) + earlier, matrix.stride(0)};
  };
  const auto all_rows = [&](const DeltaInputs& own) {
    return DeltaArrays::Inputs{rows(own.mixed), rows(own.gates), rows(own.writes), rows(own.decays)};
  };
  const DeltaWeights& weights = call.weights;
  const DeltaArrays arrays{.config = weights.config,
                           .taps = weights.taps.const_data_ptr<float>(),
                           .rates = weights.rates.const_data_ptr<float>(),
                           .biases = weights.biases.const_data_ptr<float>(),
                           .norm = weights.norm.const_data_ptr<float>(),
                           .epsilon = static_cast<float>(weights.epsilon),
                           .type = precision_of(output.scalar_type()),
                           .inputs = all_rows(call.inputs),
                           .output = rows(output),
                           .gradients = all_rows(gradients),
                           .memory = call.memory.defined() ? call.memory.data_ptr<float>() : nullptr};
  std::vector<Stretch> texts;
  texts.reserve(call.texts.lengths.size());
  for (std::int64_t first = 0; const std::int64_t length : call.texts.lengths)
    texts.push_back({std::exchange(first, first + length), length});
  // The longest first, so that the threads end together.
  std::ranges::sort(texts, std::greater(), &Stretch::count);
  const std::int64_t heads = weights.config.key_heads;
  in_parallel(std::ssize(texts) * heads,
              [&](std::int64_t task) { run_delta_head(arrays, task % heads, texts[task / heads]); });
}

std::int64_t delta_scratch_on_cpu(const DeltaCall& call, bool backward) {
  if (!backward) return 0;
  const DeltaNetConfig& config = call.weights.config;
  const std::int64_t threads = std::min<std::int64_t>(at::get_num_threads(), config.key_heads);
  return 4 * threads * delta_memory_values(config, std::ranges::max(call.texts.lengths));
}

}  // namespace

const DeltaKernels cpu_delta_kernels{cpu_takes_delta_rule, run_delta_rule_on_cpu, delta_scratch_on_cpu};

}  // namespace halftune
