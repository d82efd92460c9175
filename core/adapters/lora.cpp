// LoRA: the update is alpha / rank * up * down.

#include "adapters/kind.h"

namespace halftune {
namespace {

AdapterKind::Spec lora_spec() {
  using enum ExportFormat;
  return {.type = AdapterType::lora,
          .layouts = {{"down", "up"}},
          .keys = {{"down", ".lora_down.weight", {kohya}},
                   {"up", ".lora_up.weight", {kohya}},
                   {"down", ".lora_A.weight", {diffusers, peft}},
                   {"up", ".lora_B.weight", {diffusers, peft}},
                   {"down", ".lora_a", {gguf}},
                   {"up", ".lora_b", {gguf}},
                   // The update to a table of embeddings is the transpose of B A.
                   {"up", ".lora_embedding_A", {peft}, /*of_table=*/true, /*transposed=*/true},
                   {"down", ".lora_embedding_B", {peft}, /*of_table=*/true, /*transposed=*/true},
                   {"up", ".lora_a", {gguf}, /*of_table=*/true},
                   {"down", ".lora_b", {gguf}, /*of_table=*/true, /*transposed=*/true},
                   // Of old versions of diffusers.
                   {"down", ".lora.down.weight"},
                   {"up", ".lora.up.weight"},
                   {"down", "_lora.down.weight"},
                   {"up", "_lora.up.weight"},
                   {"down", ".lora_linear_layer.down.weight"},
                   {"up", ".lora_linear_layer.up.weight"}},
          .scaled = {"up"},
          .faster = {"up"},
          .products = {std::pair("up", "down")},
          .stacks = true};
}

std::map<std::string, Shape> lora_shapes(const Shape& weight, std::int64_t rank) {
  Shape down = weight;
  down[0] = rank;
  Shape up = {weight[0], rank};
  up.resize(down.size(), 1);
  return {{"down", down}, {"up", up}};
}

class Lora final : public AdapterKind {
 public:
  Lora() : AdapterKind(lora_spec()) {}

  NamedTensors create(const NewModule& layer) const override {
    const auto sizes = lora_shapes(layer.shape, layer.rank);
    return {{"down", layer.is_table ? layer.normal(sizes.at("down"), 1) : layer.uniform(sizes.at("down"))},
            {"up", layer.zeros(sizes.at("up"))}};
  }

  std::map<std::string, Shape> shapes(const AdapterModule& module, const Shape& weight) const override {
    return lora_shapes(weight, rank(module));
  }

  std::int64_t rank(const AdapterModule& module) const override { return module["down"].size(0); }

  at::Tensor apply(const AdapterModule& module, const LayerProduct& layer, const at::Tensor& input,
                   const Pass& pass) const override {
    LowRankUpdate update = low_rank(module, pass);
    if (!layer.window) {
      update.mask = pass.dropout.mask(layer.path, input.numel() / input.size(-1), rank(module));
      return linear_product(input, layer.weight, layer.bias, {update}, pass.copies.get());
    }
    const at::Tensor output = layer(input);
    const at::Tensor reduced =
        with_dropout(convolution_product(input, update.down, {}, *layer.window), layer, pass);
    // Scaling the small matrix spares a pass over the activations.
    return output + convolution_product(reduced, update.up * update.scale, {}, {});
  }

  LowRankUpdate low_rank(const AdapterModule& module, const Pass& pass) const override {
    return {module["down"], module["up"], module.scale() * pass.strength};
  }

  void add_change(const AdapterModule& module, const at::Tensor& /*weight*/, double strength,
                  const at::Tensor& sum) const override {
    sum.flatten(1).addmm_(module["up"].flatten(1) * (module.scale() * strength), module["down"].flatten(1));
  }

  void before_writing(NamedTensors& tensors, const ModuleExport& how) const override {
    if (how.rank == 0) return;
    for (const auto& [name, axis] : {std::pair("down", 0), std::pair("up", 1)}) {
      at::Tensor& matrix = tensors[name];
      Shape missing = matrix.sizes().vec();
      missing[axis] = how.rank - missing[axis];
      matrix = at::cat({matrix, matrix.new_zeros(missing)}, axis);
    }
  }

  nlohmann::json options(const AdapterModules& /*modules*/, ExportFormat format) const override {
    if (format != ExportFormat::peft) return nlohmann::json::object();
    return {{"peft_type", "LORA"}, {"lora_dropout", 0.0}, {"bias", "none"}};
  }
};

}  // namespace

const AdapterKind& lora_kind() {
  static const Lora kind;
  return kind;
}

}  // namespace halftune
