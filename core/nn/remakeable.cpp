#include "nn/remakeable.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <list>

#include "nn/trace.h"

namespace halftune {
namespace {

thread_local BlockRemakes* current_remakes = nullptr;

}  // namespace

// Whatever saved the result, or a view of it, shares its storage, and so need not know of this.
struct BlockRemakes::Recipe {
  at::Tensor result;
  std::vector<at::Tensor> sources;
  MakeTensor make;

  void empty() const { result.storage().set_data_ptr_noswap({nullptr, result.device()}); }

  void refill() const {
    const at::NoGradGuard no_grad;
    const at::Tensor again = make(sources);
    TORCH_CHECK(again.strides() == result.strides() && again.storage_offset() == result.storage_offset() &&
                    again.storage().nbytes() == result.storage().nbytes(),
                "a tensor was made again in another layout");
    result.storage().set_data_ptr_noswap(again.storage().set_data_ptr({nullptr, again.device()}));
  }
};

at::Tensor remakeable(const std::vector<at::Tensor>& sources, MakeTensor make) {
  at::Tensor result = make(sources);
  if (current_remakes == nullptr || !at::GradMode::is_enabled() || !target_of(result.device()).is_cpu())
    return result;
  // With their histories, they might keep the very node that keeps them.
  std::vector<at::Tensor> detached;
  for (const at::Tensor& source : sources) {
    if (source.defined() && source.is_alias_of(result)) return result;
    detached.push_back(source.defined() ? source.variable_data() : source);
  }
  current_remakes->recipes_.push_back({result.variable_data(), std::move(detached), std::move(make)});
  return result;
}

BlockRemakes::BlockRemakes() : outer_(std::exchange(current_remakes, this)) {}

BlockRemakes::~BlockRemakes() { current_remakes = outer_; }

void BlockRemakes::drop(at::TensorList outputs) {
  const auto dropped = std::make_shared<std::list<Recipe>>();
  // From the last, so that one that is needless no longer makes its sources seem needed.
  for (; !recipes_.empty(); recipes_.pop_back()) {
    Recipe& recipe = recipes_.back();
    const auto is_result = [&](const at::Tensor& output) { return output.is_alias_of(recipe.result); };
    if (std::ranges::any_of(outputs, is_result)) continue;
    if (recipe.result.is_meta()) {
      trace_remade(recipe.result, recipe.sources);
    } else if (recipe.result.storage().use_count() > 1) {
      recipe.empty();
      dropped->push_front(std::move(recipe));
    }
  }
  if (dropped->empty()) return;
  for (const at::Tensor& output : outputs) {
    if (!output.grad_fn()) continue;
    output.register_hook([dropped](const at::Tensor&) {
      for (; !dropped->empty(); dropped->pop_front()) dropped->front().refill();
    });
  }
}

}  // namespace halftune
