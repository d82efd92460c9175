#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include <map>
#include <mutex>
#include <set>

#include "base/error.h"
#include "device/cuda_tuning.h"
#include "device/out_of_memory.h"
#include "device/timing_event.h"
#include "nn/fast_path.h"
#include "nn/ops/attention.h"
#include "nn/ops/fused_attention.h"
#include "nn/tensor_io.h"

namespace halftune {
namespace {

// In the order of preference.
enum class AttentionKernel { cudnn, flash, efficient };

struct AttentionOperands {
  at::Tensor query, key, value;

  bool trains() const {
    return at::GradMode::is_enabled() &&
           (query.requires_grad() || key.requires_grad() || value.requires_grad());
  }

  // By each kernel's own operation, since LibTorch's choice among them belongs to the whole process.
  at::Tensor attended(AttentionKernel kernel) const {
    if (kernel == AttentionKernel::flash) {
      return std::get<0>(at::_flash_attention_forward(query, key, value, {}, {}, query.size(1), key.size(1),
                                                      /*dropout_p=*/0, /*is_causal=*/false, false));
    }
    if (kernel == AttentionKernel::cudnn) {
      at::Tensor output =
          std::get<0>(at::_scaled_dot_product_cudnn_attention(query.transpose(1, 2), key.transpose(1, 2),
                                                              value.transpose(1, 2), {}, trains()))
              .transpose(1, 2);
      // LibTorch keeps a backward plan by the operands' strides alone, though the plan holds the gradient's
      // too.
      if (output.requires_grad())
        output.register_hook([](const at::Tensor& gradient) { return gradient.contiguous(); });
      return output;
    }
    const auto by_head = [&](const at::Tensor& own) {
      return repeated_heads(own, query.size(2)).transpose(1, 2);
    };
    return std::get<0>(at::_scaled_dot_product_efficient_attention(by_head(query), by_head(key),
                                                                   by_head(value), {}, trains()))
        .transpose(1, 2);
  }
};

// Runs the kernels in both directions on a sample like some real operands.
class AttentionContest {
 public:
  explicit AttentionContest(const AttentionOperands& like) {
    // Enough to fill a GPU, in about 100 MiB.
    const std::int64_t tokens = std::min<std::int64_t>(like.query.size(1), 4096);
    const std::int64_t copies = like.query.size(2) / like.key.size(2);
    const std::int64_t key_heads = std::clamp<std::int64_t>(8 / copies, 1, like.key.size(2));
    TrialInputs inputs(like.query.device(), like.query.scalar_type());
    const auto heads = [&](std::int64_t count, std::int64_t number) {
      return inputs.normal({1, count, number, like.query.size(3)}, inputs.half);
    };
    gradient_ = heads(tokens, copies * key_heads);
    // The keys end within a kernel's tile, and lie side by side with their values.
    const auto both = heads(tokens - 3, 2 * key_heads).chunk(2, 2);
    sample_ = {heads(tokens, copies * key_heads).requires_grad_(), both[0].detach().requires_grad_(),
               both[1].detach().requires_grad_()};
  }

  // Of the kernels that agree with flash attention: the best, and the best that needs no compiling.
  std::pair<AttentionKernel, AttentionKernel> winners() const {
    using enum AttentionKernel;
    const at::AutoGradMode recording(true);
    const std::vector<at::Tensor> wanted = last_heads(flash);
    // The slowest is first, so that the host is ahead of the GPU while the others are timed.
    std::vector<AttentionKernel> entrants = {flash};
    if (agrees(efficient, "memory-efficient attention", wanted)) entrants.insert(entrants.begin(), efficient);
    // cuDNN has no wider heads on most GPUs.
    if (sample_.query.size(3) <= 128 && agrees(cudnn, "cuDNN's attention", wanted)) entrants.push_back(cudnn);
    const std::map<AttentionKernel, double> seconds = timed(entrants);
    // A later one must be clearly faster, so that two runs choose alike.
    const auto better = [&](AttentionKernel first, AttentionKernel later) {
      const bool wins = !seconds.contains(first) ||
                        (seconds.contains(later) && seconds.at(later) < 0.9 * seconds.at(first));
      return wins ? later : first;
    };
    const AttentionKernel ready = better(flash, efficient);
    return {better(cudnn, ready), ready};
  }

 private:
  std::vector<at::Tensor> results(AttentionKernel kernel) const {
    const at::Tensor output = sample_.attended(kernel);
    std::vector<at::Tensor> all =
        torch::autograd::grad({output}, {sample_.query, sample_.key, sample_.value}, {gradient_});
    all.push_back(output.detach());
    return all;
  }

  std::vector<at::Tensor> last_heads(AttentionKernel kernel) const {
    std::vector<at::Tensor> all = results(kernel);
    for (at::Tensor& result : all) result = result.select(2, -1).cpu();
    return all;
  }

  bool agrees(AttentionKernel kernel, const char* name, const std::vector<at::Tensor>& wanted) const {
    const double tolerance = 4 * (gradient_.scalar_type() == at::kHalf ? 0x1p-11 : 0x1p-8);
    try {
      const auto alike = [&](const at::Tensor& got, const at::Tensor& own) {
        return relative_difference(got, own) <= tolerance;
      };
      if (std::ranges::equal(last_heads(kernel), wanted, alike)) return true;
      FastPath::give_way(name, "its result differs from flash attention's");
    } catch (const std::exception& error) {
      if (shortage_in(error)) throw;
      FastPath::give_way(name, problem_of(error));
    }
    return false;
  }

  // The least of a few rounds.
  std::map<AttentionKernel, double> timed(const std::vector<AttentionKernel>& kernels) const {
    const ProfiledRange range("timing attention");
    const at::Device device = gradient_.device();
    std::vector<TimingEvent> events;
    events.emplace_back(device);
    for (std::size_t turn = 0; turn < 4 * kernels.size(); ++turn) {
      results(kernels[turn % kernels.size()]);
      events.emplace_back(device);
    }
    at::accelerator::getCurrentStream(device.index()).synchronize();
    std::map<AttentionKernel, double> least;
    for (std::size_t turn = 0; turn + 1 < events.size(); ++turn) {
      double& own = least.try_emplace(kernels[turn % kernels.size()], INFINITY).first->second;
      own = std::min(own, events[turn + 1].seconds_since(events[turn]));
    }
    return least;
  }

  AttentionOperands sample_;
  at::Tensor gradient_;
};

// cuDNN may have no kernel for a shape, and in a backward pass it would be too late to choose another.
bool cudnn_takes(const AttentionOperands& operands) {
  const bool trains = operands.trains();
  const auto apart = [&](const at::Tensor& heads) { return heads.detach().requires_grad_(trains); };
  const AttentionOperands own{apart(operands.query), apart(operands.key), apart(operands.value)};
  try {
    const at::Tensor output = own.attended(AttentionKernel::cudnn);
    if (trains) torch::autograd::grad({output}, {own.query}, {output.detach()});
    const at::NoGradGuard no_grad;
    const at::Tensor wanted = own.attended(AttentionKernel::flash).select(2, -1).cpu();
    // Operands that overflowed prove nothing.
    if (all_finite(wanted) && relative_difference(output.select(2, -1), wanted) > 0x1p-5)
      throw RunError("its result differs from flash attention's");
    return true;
  } catch (const std::exception& error) {
    if (shortage_in(error)) throw;
    FastPath::give_way("cuDNN's attention", problem_of(error));
    return false;
  }
}

// A shape keeps its kernel for the whole run, so that a recomputed block and a replay match the first pass.
class AttentionChoices {
 public:
  AttentionKernel kernel_for(const AttentionOperands& operands) {
    const auto& [query, key, value] = operands;
    // Less work is over too soon to be timed, or to repay compiling. cuDNN takes no single key.
    if (query.size(1) < 512 || key.size(1) == 1) return AttentionKernel::flash;
    const std::scoped_lock lock(mutex_);
    const std::string kind =
        concat(query.device(), query.scalar_type(), query.size(3), "/", query.size(2) / key.size(2));
    if (!winners_.contains(kind)) winners_.emplace(kind, AttentionContest(operands).winners());
    auto& [best, ready] = winners_.at(kind);
    if (best != AttentionKernel::cudnn) return best;
    const std::string shape =
        concat(kind, query.sizes(), key.sizes(), query.strides(), key.strides(), value.strides());
    if (compiled_.size() < most_compiled) compiled_.insert(shape);
    if (!compiled_.contains(shape)) return ready;
    if (tried_.insert(concat(shape, operands.trains())).second && !cudnn_takes(operands)) best = ready;
    return best;
  }

  void forget() {
    const std::scoped_lock lock(mutex_);
    winners_.clear();
    compiled_.clear();
    tried_.clear();
  }

 private:
  // cuDNN compiles kernels for each shape, and where captions set the shape there is no end to them.
  static constexpr std::size_t most_compiled = 64;

  std::mutex mutex_;
  std::map<std::string, std::pair<AttentionKernel, AttentionKernel>> winners_;
  std::set<std::string> compiled_;
  std::set<std::string> tried_;  // shapes, with or without gradients
};

AttentionChoices attention_choices;

// This one tries flash attention on views and shared keys. The other kernels are tried at their first use,
// where the width of the heads is known.
const FastPart fast_attention("attention", [](TrialInputs& trial) {
  attention_choices.forget();
  const at::Tensor all = trial.normal({2, 37, 192}, trial.half).requires_grad_();
  const auto parts = all.split_with_sizes({96, 48, 48}, 2);
  return trial.with_gradients(
      {attention_product(parts[0], parts[1].slice(1, 0, 19), parts[2].slice(1, 0, 19), 4)}, {all});
});

}  // namespace

at::Tensor fastest_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  // A GPU or a type that flash attention does not take has one fused kernel at most, which LibTorch finds.
  if (!fast_attention.runs_on(query.device()) || query.size(3) % head_width_step != 0 ||
      query.size(3) > 192 || !has_flash_kernel(query, key, value)) {
    return {};
  }
  if (query.is_meta()) return traced_attention(query, key, value, key.size(1));
  const AttentionOperands operands{aligned_heads(query), aligned_heads(key), aligned_heads(value)};
  return operands.attended(attention_choices.kernel_for(operands));
}

}  // namespace halftune
