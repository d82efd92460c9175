#include "train/adamw.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

namespace halftune {

AdamW::AdamW(const Trainables& trainables, double weight_decay)
    : parameters_(trainables.tensors()), weight_decay_(weight_decay) {
  for (const auto& [name, parameter] : parameters_) {
    state_[name + ".mean"] = at::zeros_like(parameter);
    state_[name + ".square"] = at::zeros_like(parameter);
  }
}

void AdamW::apply(std::int64_t update, double learning_rate) const {
  const c10::NoGradGuard no_grad;
  std::vector<at::Tensor> parameters;
  std::vector<at::Tensor> gradients;
  std::vector<at::Tensor> means;
  std::vector<at::Tensor> squares;
  for (const auto& [name, parameter] : parameters_) {
    if (!parameter.grad().defined()) continue;
    parameters.push_back(parameter);
    gradients.push_back(parameter.grad());
    means.push_back(state_.at(name + ".mean"));
    squares.push_back(state_.at(name + ".square"));
  }
  const std::vector<at::Tensor> counts(parameters.size(), at::full({}, update, parameters.front().options()));
  at::_fused_adamw_(parameters, gradients, means, squares, /*max_exp_avg_sqs=*/{}, counts, learning_rate,
                    /*beta1=*/0.9, /*beta2=*/0.999, weight_decay_, /*eps=*/1e-8, /*amsgrad=*/false,
                    /*maximize=*/false);
}

}  // namespace halftune
