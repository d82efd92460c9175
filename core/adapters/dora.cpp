// DoRA: the weight with a LoRA's update is normalised, and multiplied by magnitudes that train.
//
// The magnitudes' name says which norms are meant:
// - of the columns, for image models. ComfyUI, A1111 and LyCORIS agree only on these.
// - of the rows, for PEFT, which knows no others.
// - of the base weight's rows. ComfyUI reads every magnitude of rows so, unlike the trainer that wrote it, so
//   an image model's are put in these terms before they are trained further.

#include <c10/core/GradMode.h>

#include <algorithm>
#include <limits>

#include "adapters/kind.h"
#include "nn/block.h"
#include "nn/ops/joined_updates.h"

namespace halftune {
namespace {

constexpr const char* of_columns = "column_magnitude";
constexpr const char* of_rows = "row_magnitude";
constexpr const char* of_base_rows = "base_row_magnitude";
constexpr const char* base_rows_argument = "row_norms_of_base";

AdapterKind::Spec dora_spec() {
  using enum ExportFormat;
  AdapterKind::Spec spec = lora_kind().spec;
  spec.type = AdapterType::dora;
  spec.layouts = {{"down", "up", of_columns}, {"down", "up", of_rows}, {"down", "up", of_base_rows}};
  spec.stacks = false;
  spec.exact = {of_columns, of_rows, of_base_rows};
  for (AdapterKey& key : spec.keys)
    std::erase_if(key.written_in, [](ExportFormat format) { return format != kohya && format != peft; });
  spec.keys.insert(spec.keys.end(), {{of_columns, ".dora_scale", {kohya}},
                                     {of_base_rows, ".dora_scale", {kohya}},
                                     {of_rows, ".lora_magnitude_vector", {peft}},
                                     {of_rows, ".lora_magnitude_vector.weight"},
                                     {of_rows, ".magnitude"}});
  return spec;
}

std::string magnitude_name(const NamedTensors& tensors) {
  return tensors.contains(of_columns) ? of_columns : tensors.contains(of_rows) ? of_rows : of_base_rows;
}

// Of weight + left * right, with no other product of the weight's size. It has that many of them: a
// convolution's column is all that one input channel feeds.
at::Tensor column_norms(const at::Tensor& weight, std::int64_t count, const at::Tensor& left = {},
                        const at::Tensor& right = {}) {
  at::Tensor squares = weight.square().sum(0);
  if (left.defined()) {
    const at::Tensor crossed = at::addmm(at::mm(left.t(), weight), at::mm(left.t(), left), right, /*beta=*/2);
    squares = squares + (crossed * right).sum(0);
  }
  // A column of zeros must not make a gradient infinite. The epsilon is LyCORIS's and ComfyUI's.
  return squares.view({count, -1}).sum(1).clamp_min(1e-30).sqrt() + std::numeric_limits<float>::epsilon();
}

// The factor of each column or row of the updated weight.
at::Tensor gains_of(const AdapterModule& module, const at::Tensor& values) {
  const std::string name = magnitude_name(module.tensors);
  const at::Tensor& magnitude = module[name];
  const at::Tensor weight = values.flatten(1).to(at::kFloat);
  if (name == of_base_rows) return magnitude / column_norms(weight.t(), magnitude.size(0));
  const at::Tensor up = module["up"].flatten(1) * module.scale();
  const at::Tensor down = module["down"].flatten(1);
  if (name == of_columns) return magnitude / column_norms(weight, magnitude.size(0), up, down);
  // PEFT takes the norms for constants, and LyCORIS does not.
  return magnitude / column_norms(weight.t(), magnitude.size(0), down.detach().t(), up.detach().t());
}

// They take several passes over the weight, which a preview's steps and a text's tokens need not repeat.
at::Tensor gains_in(const Pass& pass, const AdapterModule& module, const ProductWeight& weight) {
  const auto make = [&module, weight] { return gains_of(module, weight.values()); };
  if (pass.copies && !c10::GradMode::is_enabled()) return pass.copies->derived_from(module["down"], make);
  if (!module.tensors.contains(of_columns)) return make();
  return recomputed([make](at::TensorList) { return Tensors{make()}; }, {}).front();
}

// Merged models often hold NaN where nothing reads it.
at::Tensor made_finite(const at::Tensor& magnitudes) {
  return magnitudes.is_meta() ? magnitudes : magnitudes.nan_to_num(1, 1);
}

Shape along_axis(std::int64_t axis, std::int64_t axes) {
  Shape shape(axes, 1);
  shape[axis] = -1;
  return shape;
}

class Dora final : public AdapterKind {
 public:
  Dora() : AdapterKind(dora_spec()) {}

  NamedTensors create(const NewModule& layer) const override {
    NamedTensors tensors = lora_kind().create(layer);
    const at::Tensor weight = layer.weight().flatten(1);
    tensors[layer.for_peft ? of_rows : of_columns] = made_finite(
        layer.for_peft ? column_norms(weight.t(), layer.shape[0]) : column_norms(weight, layer.shape[1]));
    return tensors;
  }

  NamedTensors continued(const AdapterModule& module, const NewModule& layer) const override {
    if (layer.for_peft || !module.tensors.contains(of_rows)) return module.tensors;
    const at::Tensor weight = layer.weight().flatten(1).to(module[of_rows].device());
    const at::Tensor magnitude = gains_of(module, weight) * column_norms(weight.t(), layer.shape[0]);
    return {{"down", module["down"]}, {"up", module["up"]}, {of_base_rows, made_finite(magnitude)}};
  }

  std::map<std::string, Shape> shapes(const AdapterModule& module, const Shape& weight) const override {
    auto all = lora_kind().shapes(module, weight);
    all[magnitude_name(module.tensors)] = {weight[module.tensors.contains(of_columns) ? 1 : 0]};
    return all;
  }

  std::int64_t rank(const AdapterModule& module) const override { return lora_kind().rank(module); }

  // The gains scale the input or the output of a LoRA's product. They are close to 1, so they stay fp32.
  at::Tensor apply(const AdapterModule& module, const LayerProduct& layer, const at::Tensor& input,
                   const Pass& pass) const override {
    if (pass.strength != 1) {
      const Pass full{.dropout = pass.dropout, .copies = pass.copies};
      return at::lerp(layer(input), apply(module, layer, input, full), pass.strength);
    }
    const at::Tensor gains = gains_in(pass, module, layer.weight).view(along_axis(0, layer.window ? 3 : 1));
    if (module.tensors.contains(of_columns))
      return lora_kind().apply(module, layer, (input * gains).to(input.scalar_type()), pass);
    const at::Tensor scaled =
        lora_kind().apply(module, {layer.path, layer.weight, {}, layer.window}, input, pass) * gains;
    return (layer.bias.defined() ? scaled + layer.bias.view_as(gains) : scaled).to(input.scalar_type());
  }

  void add_change(const AdapterModule& module, const at::Tensor& weight, double strength,
                  const at::Tensor& sum) const override {
    const at::Tensor merged = weight.clone(at::MemoryFormat::Contiguous);
    lora_kind().add_change(module, weight, 1, merged);
    const Shape axis = along_axis(module.tensors.contains(of_columns) ? 1 : 0, weight.dim());
    sum.add_(merged.mul_(gains_of(module, weight).view(axis)).sub_(weight), strength);
  }

  // A column's norm is over all the rows, so a slice needs other magnitudes to keep its gains.
  std::optional<AdapterModule> rows_of(const AdapterModule& module, const RowRanges& ranges,
                                       const std::function<at::Tensor()>& weight) const override {
    AdapterModule part = AdapterKind::rows_of(module, ranges, weight).value();
    at::Tensor& magnitude = part.tensors.at(magnitude_name(module.tensors));
    if (!module.tensors.contains(of_columns)) {
      magnitude = taken_rows(magnitude, ranges);
    } else if (part["up"].size(0) < module["up"].size(0)) {
      const at::Tensor values = weight();
      if (values.is_meta()) return part;
      const auto norms = [&](const AdapterModule& own, const at::Tensor& base) {
        return column_norms(base, base.size(1), own["up"].flatten(1).to(at::kFloat) * own.scale(),
                            own["down"].flatten(1).to(at::kFloat));
      };
      magnitude = magnitude.to(at::kFloat) / norms(module, values) * norms(part, taken_rows(values, ranges));
    }
    return part;
  }

  // Only its shape tells which a dora_scale is. PEFT normalises a table of embeddings by its columns.
  void after_reading(NamedTensors& tensors, bool is_table, const Metadata& file) const override {
    auto magnitude = tensors.extract(magnitude_name(tensors));
    const at::Tensor& values = magnitude.mapped();
    const bool has_rows = values.numel() == tensors.at("up").size(0);
    if (magnitude.key() == of_columns && has_rows &&
        (values.dim() == 1 || values.size(0) == values.numel())) {
      const auto arguments = file.find("ss_network_args");
      const bool of_base =
          arguments != file.end() && arguments->second.find(base_rows_argument) != std::string::npos;
      magnitude.key() = of_base ? of_base_rows : of_rows;
    }
    tensors[is_table ? of_columns : magnitude.key()] = values.flatten();
  }

  // ComfyUI misreads a dora_scale that has fewer axes than the weight. Yet on a layer of one row, it takes
  // any other for that row's.
  void before_writing(NamedTensors& tensors, const ModuleExport& how) const override {
    if (how.format != ExportFormat::kohya) return;
    if (tensors.contains(of_columns) && tensors["up"].dim() == 2 && tensors["up"].size(0) == 1) return;
    at::Tensor& magnitude = tensors[magnitude_name(tensors)];
    magnitude = magnitude.view(along_axis(tensors.contains(of_columns) ? 1 : 0, tensors["down"].dim()));
  }

  nlohmann::json options(const AdapterModules& modules, ExportFormat format) const override {
    nlohmann::json all = lora_kind().options(modules, format);
    if (format == ExportFormat::peft) {
      all["use_dora"] = true;
      return all;
    }
    all = {{"algo", "locon"}, {"dora_wd", "True"}, {"wd_on_output", "False"}};
    if (std::ranges::any_of(modules, [](const auto& at) { return at.second.tensors.contains(of_base_rows); }))
      all.update({{"wd_on_output", "True"}, {base_rows_argument, "True"}});
    return all;
  }
};

}  // namespace

const AdapterKind& dora_kind() {
  static const Dora kind;
  return kind;
}

}  // namespace halftune
