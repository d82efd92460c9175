#pragma once

#include <functional>
#include <tuple>

#include "nn/pass.h"
#include "nn/weights.h"

namespace halftune {

using Tensors = std::vector<at::Tensor>;
using BlockFunction = std::function<Tensors(at::TensorList)>;

// Gradient checkpointing: only the inputs are kept, and the work runs again in the backward pass. Adapters
// inside it get their gradients even when no input needs one. All tensors are defined, and an input may be an
// output too.
Tensors recomputed(BlockFunction work, const Tensors& inputs);

// Every block runs through here. It is recomputed if the pass says so, which changes no rounding.
Tensors run_block(const BlockPlace& place, BlockFunction block, Tensors inputs, const Pass& pass);

// A module that is a declared block: `Block<Layer> layer(weights.block("layers", index), config)`. It is
// called as the module is, with a Pass among the arguments, and returns a tensor or Tensors. Gradients flow
// to the arguments of those two types. The others are copied. It must stay where it is until the backward
// pass.
template <typename Module>
class Block {
 public:
  template <typename... Arguments>
  explicit Block(const DeclaredBlock& declared, const Arguments&... arguments)
      : place_(declared.place), module_(declared.weights, arguments...) {}

  template <typename... Arguments>
  auto operator()(const Arguments&... arguments) const {
    std::tuple<Arguments...> rest(arguments...);
    Tensors inputs;
    for_each_tensor(rest, [&](at::Tensor& tensor) { inputs.push_back(std::move(tensor)); });
    const auto run = [this, rest = std::move(rest)](at::TensorList given) {
      auto all = rest;
      for_each_tensor(all, [next = given.begin()](at::Tensor& tensor) mutable { tensor = *next++; });
      return Tensors{std::apply(module_, all)};
    };
    Tensors outputs =
        run_block(place_, run, std::move(inputs), std::get<const Pass&>(std::tie(arguments...)));
    if constexpr (std::is_same_v<decltype(module_(arguments...)), Tensors>) {
      return outputs;
    } else {
      return at::Tensor(std::move(outputs.front()));
    }
  }

 private:
  template <typename Tuple, typename Visit>
  static void for_each_tensor(Tuple& arguments, Visit visit) {
    const auto visit_one = [&]<typename Argument>(Argument& argument) {
      if constexpr (std::is_same_v<Argument, at::Tensor>) visit(argument);
      if constexpr (std::is_same_v<Argument, Tensors>) std::ranges::for_each(argument, std::ref(visit));
    };
    std::apply([&](auto&... each) { (visit_one(each), ...); }, arguments);
  }

  BlockPlace place_;
  Module module_;
};

}  // namespace halftune
