#include "nn/block.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "nn/remakeable.h"
#include "nn/storage/block_feed.h"
#include "nn/storage/stand_ins.h"
#include "nn/trace.h"

namespace halftune {
namespace {

struct HeldBlock : torch::CustomClassHolder {
  explicit HeldBlock(BlockFunction block) : run(std::move(block)) {}
  BlockFunction run;
};

struct Recomputation : torch::autograd::Function<Recomputation> {
  static Tensors forward(torch::autograd::AutogradContext* context,
                         const c10::intrusive_ptr<HeldBlock>& block, const at::Tensor& /*anchor*/,
                         at::TensorList inputs) {
    context->saved_data["block"] = c10::IValue::make_capsule(block);
    context->save_for_backward(inputs.vec());
    context->set_materialize_grads(false);
    return block->run(inputs);
  }

  static Tensors backward(torch::autograd::AutogradContext* context, Tensors gradients) {
    Tensors inputs = context->get_saved_variables();
    for (at::Tensor& input : inputs) input = input.detach().set_requires_grad(input.requires_grad());

    const at::AutoGradMode recording(true);
    const auto block =
        c10::static_intrusive_pointer_cast<HeldBlock>(context->saved_data["block"].toCapsule());
    Tensors roots;
    Tensors for_roots;
    for (std::size_t index = 0; const at::Tensor& output : block->run(inputs)) {
      const at::Tensor& gradient = gradients[index++];
      if (!output.requires_grad() || !gradient.defined()) continue;
      roots.push_back(output);
      for_roots.push_back(gradient);
    }
    if (!roots.empty()) torch::autograd::backward(roots, for_roots);

    Tensors result(2);
    for (const at::Tensor& input : inputs) result.push_back(input.grad());
    return result;
  }
};

Tensors run_once(const BlockFunction& block, Tensors inputs, const Pass& pass) {
  // The block's gradients are summed at these before any others join them, as those of a recomputed one are.
  for (at::Tensor& input : inputs) {
    if (input.requires_grad()) input = input.alias();
  }
  // A watch would see each tensor twice.
  if (pass.watch != nullptr) return block(inputs);
  BlockRemakes remakes;
  Tensors outputs = block(inputs);
  remakes.drop(outputs);
  return outputs;
}

}  // namespace

Tensors recomputed(BlockFunction work, const Tensors& inputs) {
  if (is_tracing()) return traced_recomputation([&] { return work(inputs); }, inputs);
  // Autograd cannot see the adapters inside. Without an input that needs a gradient, it would skip them.
  const at::Tensor anchor = at::empty({0}, at::kFloat).set_requires_grad(true);
  return Recomputation::apply(c10::make_intrusive<HeldBlock>(std::move(work)), anchor,
                              at::TensorList(inputs));
}

Tensors run_block(const BlockPlace& place, BlockFunction block, Tensors inputs, const Pass& pass) {
  const TracedBlock traced_block(place.path);
  if (pass.watch != nullptr) pass.watch->enter_block(place.path);
  if (place.feed) place.feed->enter_block();
  const auto leaving = c10::make_scope_exit([&, failures = std::uncaught_exceptions()] {
    if (place.feed) place.feed->leave_block(std::uncaught_exceptions() > failures);
  });
  if (pass.gathers()) {
    block = [plain = std::move(block)](at::TensorList given) {
      return with_gathered_tensors([&] { return plain(given); });
    };
  }
  Tensors outputs = pass.recompute.contains(place.path) ? recomputed(std::move(block), inputs)
                                                        : run_once(block, std::move(inputs), pass);
  if (place.feed) place.feed->keep_if_last(outputs);
  return outputs;
}

}  // namespace halftune
