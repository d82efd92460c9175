#include "adapters/kind.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"

namespace halftune {
namespace {

// Trainers disagree on whether a 1x1 convolution's matrices have two axes or four.
Shape without_pointwise_axes(at::IntArrayRef shape) {
  return (shape.size() == 4 && shape[2] == 1 && shape[3] == 1 ? shape.slice(0, 2) : shape).vec();
}

}  // namespace

at::Tensor taken_rows(const at::Tensor& tensor, const RowRanges& ranges, std::int64_t axis) {
  if (ranges.empty()) return tensor;
  std::vector<at::Tensor> pieces;
  pieces.reserve(ranges.size());
  for (const auto& [first, count] : ranges) pieces.push_back(tensor.narrow(axis, first, count));
  return at::cat(pieces, axis);
}

const std::vector<const AdapterKind*>& adapter_kinds() {
  static const std::vector<const AdapterKind*> kinds = {&lora_kind(), &dora_kind(), &lokr_kind(),
                                                        &loha_kind()};
  return kinds;
}

const AdapterKind& adapter_kind(AdapterType type) {
  return **std::ranges::find(adapter_kinds(), type, [](const AdapterKind* kind) { return kind->spec.type; });
}

const AdapterKind* find_kind(const NamedTensors& tensors) {
  std::set<std::string> names;
  for (const auto& [name, tensor] : tensors) names.insert(name);
  for (const AdapterKind* kind : adapter_kinds()) {
    if (std::ranges::count(kind->spec.layouts, names) > 0) return kind;
  }
  return nullptr;
}

AdapterModule::AdapterModule(NamedTensors own_tensors, double own_alpha)
    : kind(find_kind(own_tensors)), tensors(std::move(own_tensors)), alpha(own_alpha) {
  if (kind == nullptr) throw RunError("An adapter's tensors are of no kind that this release knows.");
}

std::int64_t AdapterModule::rank() const { return kind->rank(*this); }
bool AdapterModule::has_rank() const { return kind->has_rank(*this); }

at::Tensor AdapterModule::apply(const LayerProduct& layer, const at::Tensor& input, const Pass& pass) const {
  return kind->apply(*this, layer, input, pass);
}

LowRankUpdate AdapterModule::low_rank(const Pass& pass) const { return kind->low_rank(*this, pass); }

at::Tensor NewModule::zeros(const Shape& sizes) const {
  return at::zeros(sizes, at::dtype(at::kFloat).device(generator.defined() ? at::kCPU : at::kMeta));
}

at::Tensor NewModule::uniform(const Shape& sizes) const {
  const double bound =
      1 / std::sqrt(static_cast<double>(c10::multiply_integers(at::IntArrayRef(sizes).slice(1))));
  return generator.defined() ? zeros(sizes).uniform_(-bound, bound, generator) : zeros(sizes);
}

at::Tensor NewModule::normal(const Shape& sizes, double deviation) const {
  return generator.defined() ? zeros(sizes).normal_(0, deviation, generator) : zeros(sizes);
}

std::optional<AdapterModule> AdapterKind::rows_of(const AdapterModule& module, const RowRanges& ranges,
                                                  const std::function<at::Tensor()>& /*weight*/) const {
  AdapterModule part = module;
  for (const auto& [left, right] : spec.products) part.tensors[left] = taken_rows(module[left], ranges);
  if (!spec.stacks || ranges.size() > 1) return part;

  // Slices that were stacked get their own ranks back, since each is zero in the others' columns.
  const auto used_columns = [&](const AdapterModule& own) {
    std::vector<at::Tensor> lefts;
    lefts.reserve(spec.products.size());
    for (const auto& [left, right] : spec.products) lefts.push_back(own[left].flatten(1).to(at::kFloat));
    return at::cat(lefts).ne(0).any(0).nonzero().flatten();
  };
  const at::Tensor used = used_columns(part);
  if (used.numel() == 0) return used_columns(module).numel() == 0 ? std::optional(part) : std::nullopt;
  for (const auto& [left, right] : spec.products) {
    part.tensors[left] = part[left].index_select(1, used);
    part.tensors[right] = part[right].index_select(0, used);
  }
  part.alpha = module.scale() * static_cast<double>(part.rank());
  return part;
}

AdapterModule AdapterKind::with_halves_swapped(const AdapterModule& module, std::int64_t rows) const {
  return rows_of(module, {{rows / 2, rows / 2}, {0, rows / 2}}, {}).value();
}

AdapterModule AdapterKind::stacked(const std::map<std::int64_t, AdapterModule>& slices,
                                   std::int64_t rows) const {
  const double scale = slices.begin()->second.scale();
  NamedTensors tensors;
  for (const auto& [left, right] : spec.products) {
    std::vector<at::Tensor> lefts;
    std::vector<at::Tensor> rights;
    for (const auto& [first, slice] : slices) {
      const at::Tensor own = slice[left] * (spec.scaled.contains(left) ? slice.scale() / scale : 1);
      lefts.push_back(at::constant_pad_nd(own, {0, 0, first, rows - first - own.size(0)}));
      rights.push_back(slice[right]);
    }
    tensors[left] = at::cat(lefts, 1);
    tensors[right] = at::cat(rights);
  }
  AdapterModule whole(std::move(tensors), 0);
  whole.alpha = scale * static_cast<double>(whole.rank());
  return whole;
}

NamedTensors AdapterKind::written(const AdapterModule& module, const ModuleExport& how) const {
  require_format(how.format);
  NamedTensors own = module.tensors;
  for (auto& [name, tensor] : own) {
    if (spec.scaled.contains(name)) tensor = tensor * how.factor;
  }
  before_writing(own, how);
  NamedTensors tensors;
  for (const auto& entry : own) {
    const auto key = std::ranges::find_if(spec.keys, [&](const AdapterKey& at) {
      return at.tensor == entry.first && at.written_in.contains(how.format) && at.of_table == how.is_table;
    });
    TORCH_CHECK(key != spec.keys.end(), "no key for ", entry.first, " in ", name_of(how.format));
    tensors[key->ending] = (key->transposed ? entry.second.t() : entry.second)
                               .to(spec.exact.contains(entry.first) ? at::kFloat : how.dtype);
  }
  return tensors;
}

void AdapterKind::require_format(ExportFormat format) const {
  const auto is_written = [&](const AdapterKey& key) { return key.written_in.contains(format); };
  if (std::ranges::any_of(spec.keys, is_written)) return;
  throw InputError("output.format: ", name_of(format), " cannot hold an adapter of the kind ",
                   name_of(spec.type), ". Use ",
                   name_of(export_formats(medium_of(format), TaskKind::lora).front()),
                   ", whose result halftune merge can add to the model.");
}

void require_fit(const std::string& layer, const AdapterModule& module, const Shape& weight,
                 std::string_view remedy) {
  if (weight.size() < 2) throw InputError("adapts ", layer, ", which has no matrix. Use another adapter.");
  for (const auto& [name, shape] : module.kind->shapes(module, weight)) {
    if (without_pointwise_axes(module[name].sizes()) == without_pointwise_axes(shape)) continue;
    throw InputError("the adapter of ", layer, " has the shape ", module[name].sizes(),
                     " where this model needs ", at::IntArrayRef(shape), ". ", remedy);
  }
}

at::Tensor with_dropout(const at::Tensor& values, const LayerProduct& layer, const Pass& pass) {
  const at::Tensor rows = layer.window ? values.permute({0, 2, 3, 1}) : values;
  const at::Tensor mask = pass.dropout.mask(layer.path, rows.numel() / rows.size(-1), rows.size(-1));
  if (!mask.defined()) return values;
  const at::Tensor factors = mask.view_as(rows).to(values.scalar_type());
  return values * (layer.window ? factors.permute({0, 3, 1, 2}) : factors);
}

}  // namespace halftune
