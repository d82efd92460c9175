// Runs one gated delta-net for the Python reference tests, with the weights that the inputs hold.
// Usage: delta-probe REQUEST.json INPUTS.safetensors OUTPUTS.safetensors

#include <ATen/ATen.h>

#include "parts/delta_net.h"
#include "tests/reference/probe_main.h"

namespace halftune {
namespace {

// The gradients of the projections' weights tell apart those of the delta rule's four inputs.
struct TunedProjections final : Updates {
  const LayerUpdate* find(const std::string& /*path*/) const override { return nullptr; }
  const NamedTensors& tuned() const override { return weights; }

  NamedTensors weights;
};

NamedTensors answer(const nlohmann::json& request, const NamedTensors& inputs) {
  const auto [key_heads, value_heads, key_width, value_width, taps] =
      request.at("sizes").get<std::array<std::int64_t, 5>>();
  const auto fetch = [&](const std::string& name, const Shape& shape, at::TensorOptions options) {
    return inputs.at(name).to(options).view(shape);
  };
  const Weights weights(
      "net", fetch, PrecisionPlan::uniform({"net"}, requested_precision(request).floating(), ""), at::kCPU);
  const at::Tensor input = inputs.at("input").clone();
  const GatedDeltaNet net(weights, input.size(1), {key_heads, value_heads, key_width, value_width, taps},
                          1e-6);
  const auto lengths = request.at("lengths").get<std::vector<std::int64_t>>();
  if (request.at("question") == "stepwise") {
    DeltaNetState state;
    std::vector<at::Tensor> pieces = input.split_with_sizes(lengths);
    for (at::Tensor& piece : pieces) piece = net(piece, state, {});
    return {{"output", at::cat(pieces)}};
  }

  TunedProjections projections;
  for (const auto& [name, tensor] : inputs) {
    if (name.starts_with("in_proj")) projections.weights["net." + name] = tensor.clone().requires_grad_();
  }
  const at::Tensor output = net(input.requires_grad_(), AttentionReach{lengths}, {.adapter = &projections});
  output.backward(inputs.at("gradient").to(output.scalar_type()));
  NamedTensors outputs{{"output", output}, {"input", input.grad()}};
  for (const auto& [name, weight] : projections.weights) outputs[name.substr(4)] = weight.grad();
  return outputs;
}

}  // namespace
}  // namespace halftune

int main(int argc, char** argv) { return halftune::run_probe(argc, argv, halftune::answer); }
