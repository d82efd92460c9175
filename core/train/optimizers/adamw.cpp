#include <ATen/ATen.h>

#include <map>
#include <vector>

#include "train/optimizers/optimizers.h"

namespace halftune {

void adamw_update(const NamedTensors& parameters, const NamedTensors& moments,
                  const OptimizerOptions& options, std::int64_t update, double learning_rate,
                  const Persistence& persist) {
  struct Group {
    std::vector<at::Tensor> values, gradients, means, squares;
  };
  std::map<double, Group> by_factor;
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.grad().defined()) continue;
    Group& group = by_factor[options.rate_factor(name)];
    group.values.push_back(parameter);
    group.gradients.push_back(parameter.grad());
    group.means.push_back(moments.at(name + ".mean"));
    group.squares.push_back(moments.at(name + ".square"));
  }
  for (const auto& [factor, group] : by_factor) {
    at::Tensor count;
    persist([&, &first = group.values.front()] { count = at::full({}, update, first.options()); });
    const std::vector<at::Tensor> counts(group.values.size(), count);
    at::_fused_adamw_(group.values, group.gradients, group.means, group.squares, /*max_exp_avg_sqs=*/{},
                      counts, learning_rate * factor, options.beta1, options.beta2, options.weight_decay,
                      /*eps=*/1e-8,
                      /*amsgrad=*/false, /*maximize=*/false);
  }
}

NamedTensors adamw_moments(const std::string& name, const at::Tensor& parameter) {
  return {{name + ".mean", at::zeros_like(parameter)}, {name + ".square", at::zeros_like(parameter)}};
}

AdamW::AdamW(const Trainables& trainables, const OptimizerOptions& options) : Optimizer(trainables, options) {
  for (const auto& [name, parameter] : parameters) memory.merge(adamw_moments(name, parameter));
}

void AdamW::apply_plainly(std::int64_t update, double learning_rate, const Persistence& persist) {
  adamw_update(parameters, memory, settings, update, learning_rate, persist);
}

}  // namespace halftune
