// LoKr: the update is alpha / rank * kron(w1, w2). For a weight of a * b outputs and c * d inputs, w1 is
// [a, c] and w2 is [b, d], with a convolution's kernel. Either may be a product of two matrices, _a and _b.

#include <algorithm>
#include <cmath>

#include "adapters/kind.h"
#include "base/error.h"

namespace halftune {
namespace {

AdapterKind::Spec lokr_spec() {
  AdapterKind::Spec spec{.type = AdapterType::lokr,
                         .layouts = {{"w1", "w2"},
                                     {"w1", "w2_a", "w2_b"},
                                     {"w1_a", "w1_b", "w2"},
                                     {"w1_a", "w1_b", "w2_a", "w2_b"}},
                         .scaled = {"w1", "w1_a"}};
  for (const char* name : {"w1", "w1_a", "w1_b", "w2", "w2_a", "w2_b"})
    spec.keys.push_back({name, concat(".lokr_", name), {ExportFormat::kohya, ExportFormat::peft}});
  return spec;
}

// The side of w1. A factor that does not divide the length is an upper limit. LyCORIS never makes this the
// longer side, and PEFT does.
std::int64_t outer_side(std::int64_t length, std::optional<std::int64_t> factor, bool for_peft) {
  if (factor && length % *factor == 0) return for_peft ? *factor : std::min(*factor, length / *factor);
  std::int64_t side = std::min(factor.value_or(length), static_cast<std::int64_t>(std::sqrt(length)));
  while (length % side != 0) --side;
  return side;
}

// Of w1 or w2, as a matrix with no kernel unless it is a product.
std::pair<std::int64_t, std::int64_t> sides_of(const AdapterModule& module, const std::string& name) {
  if (module.tensors.contains(name)) return {module[name].size(0), module[name].size(1)};
  return {module[name + "_a"].size(0), module[name + "_b"].size(1)};
}

at::Tensor whole_factor(const AdapterModule& module, const std::string& name) {
  return module.tensors.contains(name) ? module[name].flatten(1)
                                       : at::mm(module[name + "_a"], module[name + "_b"]);
}

// Without the scale.
at::Tensor lokr_change(const AdapterModule& module) {
  return taken_rows(at::kron(whole_factor(module, "w1"), whole_factor(module, "w2")), module.rows);
}

// Whether PEFT or LyCORIS would shape the module so. A kernel hides how many inputs there are, so only PEFT's
// language models are judged by those.
bool is_shaped_by(const AdapterModule& module, std::optional<std::int64_t> factor, bool splits_w1,
                  bool for_peft) {
  const auto [a, c] = sides_of(module, "w1");
  const auto [b, d] = sides_of(module, "w2");
  if (a != outer_side(a * b, factor, for_peft)) return false;
  return !for_peft || (c == outer_side(c * d, factor, for_peft) &&
                       module.tensors.contains("w1_a") == (splits_w1 && 2 * module.rank() < std::max(a, c)));
}

class Lokr final : public AdapterKind {
 public:
  Lokr() : AdapterKind(lokr_spec()) {}

  NamedTensors create(const NewModule& layer) const override {
    const std::int64_t a = outer_side(layer.shape[0], layer.factor, layer.for_peft);
    const std::int64_t c = outer_side(layer.shape[1], layer.factor, layer.for_peft);
    Shape w2 = layer.shape;
    w2[0] /= a;
    w2[1] /= c;
    const at::Tensor w1 = layer.uniform({a, c});
    if (2 * layer.rank >= std::max(w2[0], w2[1])) return {{"w1", w1}, {"w2", layer.zeros(w2)}};
    return {{"w1", w1},
            {"w2_a", layer.uniform({w2[0], layer.rank})},
            {"w2_b", layer.zeros({layer.rank, layer.inputs() / c})}};
  }

  NamedTensors continued(const AdapterModule& module, const NewModule& /*layer*/) const override {
    if (module.rows.empty()) return module.tensors;
    throw InputError(
        "adapter.init_from: is a LoKr whose factors do not divide where its fused layers do, so ",
        "it cannot be trained further. Add it to the model with halftune merge, and train on that.");
  }

  std::map<std::string, Shape> shapes(const AdapterModule& module, const Shape& layer) const override {
    auto [a, c] = sides_of(module, "w1");
    Shape weight = layer;
    if (!module.rows.empty()) weight[0] = a * sides_of(module, "w2").first;
    // Sides that cannot be this weight's give way to the usual ones, which the module then fails to have.
    if (weight[0] % a != 0) a = outer_side(weight[0], {}, false);
    if (weight[1] % c != 0) c = outer_side(weight[1], {}, false);
    Shape w2 = weight;
    w2[0] /= a;
    w2[1] /= c;
    const std::int64_t inner = rank(module);
    std::map<std::string, Shape> all = {
        {"w1", {a, c}}, {"w1_a", {a, inner}},     {"w1_b", {inner, c}},
        {"w2", w2},     {"w2_a", {w2[0], inner}}, {"w2_b", {inner, c10::multiply_integers(w2) / w2[0]}}};
    std::erase_if(all, [&](const auto& entry) { return !module.tensors.contains(entry.first); });
    return all;
  }

  std::int64_t rank(const AdapterModule& module) const override {
    if (has_rank(module)) return module[module.tensors.contains("w2_b") ? "w2_b" : "w1_b"].size(0);
    const auto [a, c] = sides_of(module, "w1");
    const auto [b, d] = sides_of(module, "w2");
    return (std::max({a, b, c, d}) + 1) / 2;
  }

  bool has_rank(const AdapterModule& module) const override { return module.tensors.size() > 2; }

  // w2 acts on each of the input's c groups of channels, and w1 mixes the groups, where they are narrowest.
  at::Tensor apply(const AdapterModule& module, const LayerProduct& layer, const at::Tensor& input,
                   const Pass& pass) const override {
    const at::Tensor w1 = whole_factor(module, "w1") * (module.scale() * pass.strength);
    const bool is_split = module.tensors.contains("w2_b");
    const at::Tensor& first = module[is_split ? "w2_b" : "w2"];
    const std::int64_t groups = w1.size(1);
    at::Tensor values;  // [..., the first matrix's rows, groups]
    if (layer.window) {
      const at::Tensor grouped = input.unflatten(1, {groups, -1}).flatten(0, 1);
      const std::int64_t side = std::llround(std::sqrt(first.numel() / first.size(0) / grouped.size(1)));
      values = convolution_product(grouped, first.view({first.size(0), -1, side, side}), {}, *layer.window)
                   .unflatten(0, {-1, groups})
                   .permute({0, 3, 4, 2, 1});
    } else {
      values = linear_product(input.unflatten(-1, {groups, -1}), first).transpose(-1, -2);
    }
    values = linear_product(values, w1).transpose(-1, -2);
    if (is_split) values = linear_product(values, module["w2_a"]);
    values = taken_rows(values.flatten(-2), module.rows, -1);
    return layer(input) + with_dropout(layer.window ? values.permute({0, 3, 1, 2}) : values, layer, pass);
  }

  void add_change(const AdapterModule& module, const at::Tensor& /*weight*/, double strength,
                  const at::Tensor& sum) const override {
    sum.flatten(1).add_(lokr_change(module), module.scale() * strength);
  }

  // Each row of w1 makes as many as w2 has. Ranges that cut through those are no Kronecker product.
  std::optional<AdapterModule> rows_of(const AdapterModule& module, const RowRanges& ranges,
                                       const std::function<at::Tensor()>& /*weight*/) const override {
    AdapterModule part = module;
    const std::int64_t b = sides_of(module, "w2").first;
    RowRanges of_w1;
    for (const auto& [first, count] : ranges) {
      if (first % b != 0 || count % b != 0) part.rows = ranges;
      of_w1.push_back({first / b, count / b});
    }
    if (!part.rows.empty()) return part;
    at::Tensor& w1 = part.tensors.at(module.tensors.contains("w1") ? "w1" : "w1_a");
    w1 = taken_rows(w1, of_w1);
    part.alpha = module.scale() * static_cast<double>(part.rank());
    return part;
  }

  AdapterModule standing_alone(const AdapterModule& module) const override {
    if (module.rows.empty()) return module;
    const at::Tensor change = lokr_change(module);
    AdapterModule whole({{"w1", change.new_ones({1, 1})}, {"w2", change}}, 0);
    whole.alpha = module.scale() * static_cast<double>(whole.rank());
    return whole;
  }

  // Both libraries shape every module by one factor, which is found again from the shapes.
  nlohmann::json options(const AdapterModules& modules, ExportFormat format) const override {
    const bool for_peft = format == ExportFormat::peft;
    bool splits_w1 = false;
    std::int64_t longest = 0;
    for (const auto& [path, module] : modules) {
      splits_w1 = splits_w1 || module.tensors.contains("w1_a");
      longest = std::max({longest, sides_of(module, "w1").first, sides_of(module, "w1").second});
    }
    constexpr std::int64_t highest_factor = 1024;
    for (std::optional<std::int64_t> factor; factor.value_or(0) <= std::max(longest, highest_factor);
         factor = factor ? *factor + 1 : longest) {
      if (!std::ranges::all_of(modules, [&](const auto& entry) {
            return is_shaped_by(entry.second, factor, splits_w1, for_peft);
          }))
        continue;
      if (!for_peft) return {{"algo", "lokr"}, {"factor", concat(factor.value_or(-1))}};
      return {
          {"peft_type", "LOKR"}, {"decompose_factor", factor.value_or(-1)}, {"decompose_both", splits_w1}};
    }
    if (!for_peft) return {{"algo", "lokr"}};
    throw InputError(
        "PEFT shapes all of a LoKr's layers alike, and those of adapter.init_from differ from the ",
        "new ones. Set adapter.factor to its decompose_factor, or adapter.targets to its layers.");
  }
};

}  // namespace

const AdapterKind& lokr_kind() {
  static const Lokr kind;
  return kind;
}

}  // namespace halftune
