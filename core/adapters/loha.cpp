// LoHa: the update is alpha / rank * (w1_a * w1_b) times (w2_a * w2_b), element by element.

#include "adapters/kind.h"
#include "nn/block.h"

namespace halftune {
namespace {

AdapterKind::Spec loha_spec() {
  const std::set<std::string> names = {"hada_w1_a", "hada_w1_b", "hada_w2_a", "hada_w2_b"};
  AdapterKind::Spec spec{
      .type = AdapterType::loha,
      .layouts = {names},
      .scaled = {"hada_w1_a"},
      .products = {std::pair("hada_w1_a", "hada_w1_b"), std::pair("hada_w2_a", "hada_w2_b")},
      .stacks = true};
  for (const std::string& name : names)
    spec.keys.push_back({name, "." + name, {ExportFormat::kohya, ExportFormat::peft}});
  return spec;
}

at::Tensor loha_change(const AdapterModule& module, double strength) {
  return at::mm(module["hada_w1_a"] * (module.scale() * strength), module["hada_w1_b"]) *
         at::mm(module["hada_w2_a"], module["hada_w2_b"]);
}

class Loha final : public AdapterKind {
 public:
  Loha() : AdapterKind(loha_spec()) {}

  // As LyCORIS starts them.
  NamedTensors create(const NewModule& layer) const override {
    const Shape a = {layer.shape[0], layer.rank};
    const Shape b = {layer.rank, layer.inputs()};
    return {{"hada_w1_a", layer.normal(a, 0.1)},
            {"hada_w1_b", layer.normal(b, 1)},
            {"hada_w2_a", layer.zeros(a)},
            {"hada_w2_b", layer.normal(b, 1)}};
  }

  std::map<std::string, Shape> shapes(const AdapterModule& module, const Shape& weight) const override {
    const Shape a = {weight[0], rank(module)};
    const Shape b = {rank(module), c10::multiply_integers(weight) / weight[0]};
    return {{"hada_w1_a", a}, {"hada_w1_b", b}, {"hada_w2_a", a}, {"hada_w2_b", b}};
  }

  std::int64_t rank(const AdapterModule& module) const override { return module["hada_w1_b"].size(0); }

  // The update has no cheaper form than itself, so it is made for the product, and again for the gradients.
  at::Tensor apply(const AdapterModule& module, const LayerProduct& layer, const at::Tensor& input,
                   const Pass& pass) const override {
    const auto run = [&module, layer, pass](at::TensorList inputs) -> Tensors {
      const at::Tensor weight = layer.weight.values();
      const at::Tensor change = loha_change(module, pass.strength).view(weight.sizes());
      if (!pass.dropout.drops())
        return {LayerProduct{{}, change + weight, layer.bias, layer.window}(inputs[0])};
      const LayerProduct alone{{}, change, {}, layer.window};
      return {layer(inputs[0]) + with_dropout(alone(inputs[0]), layer, pass)};
    };
    return recomputed(run, {input}).front();
  }

  void add_change(const AdapterModule& module, const at::Tensor& /*weight*/, double strength,
                  const at::Tensor& sum) const override {
    sum.flatten(1).add_(loha_change(module, strength));
  }

  nlohmann::json options(const AdapterModules& /*modules*/, ExportFormat format) const override {
    if (format == ExportFormat::peft) return {{"peft_type", "LOHA"}};
    return {{"algo", "loha"}};
  }
};

}  // namespace

const AdapterKind& loha_kind() {
  static const Loha kind;
  return kind;
}

}  // namespace halftune
