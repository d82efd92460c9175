#include <algorithm>
#include <bit>
#include <cmath>

#include "base/bounded_json.h"
#include "base/error.h"
#include "formats/byte_reader.h"
#include "formats/config_ledger.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

using nlohmann::json;

constexpr const char* plain_weights_remedy = "Use the model's fp16, bf16 or scaled fp8 file.";

// The metadata may name layers from inside the network, without the prefix that their tensors have.
std::string weight_of_layer(const TensorTable& tensors, const std::string& layer) {
  const std::string first = tensors.empty() ? "" : tensors.begin()->first;
  for (const std::string& prefix :
       {std::string(), std::string("model.diffusion_model."), first.substr(0, first.find('.') + 1)}) {
    if (std::string name = concat(prefix, layer, ".weight"); tensors.contains(name)) return name;
  }
  return "";
}

// By the name of the weight.
std::map<std::string, json> layer_formats(const TensorFile& file) {
  std::map<std::string, json> formats;
  if (const auto entry = file.metadata.find("_quantization_metadata"); entry != file.metadata.end()) {
    const json layers = parse_bounded_json(entry->second).at("layers");
    for (const auto& [layer, format] : layers.items())
      formats[weight_of_layer(file.tensors, layer)] = format.is_string() ? json{{"format", format}} : format;
  }
  constexpr std::string_view marker = "comfy_quant";
  for (const auto& [name, tensor] : file.tensors) {
    if (!name.ends_with(marker)) continue;
    formats[name.substr(0, name.size() - marker.size()) + "weight"] =
        parse_bounded_json(as_text(tensor.bytes));
  }
  return formats;
}

void require_known_format(const std::string& name, const json& format) {
  const std::string kind = format.at("format");
  if (kind != "float8_e4m3fn" && kind != "float8_e5m2" && kind != "int8_tensorwise") {
    throw InputError("the tensor ", name, " is quantised to ", kind, ", which is not supported. ",
                     plain_weights_remedy);
  }
  const auto unknown =
      unknown_keys(format, "format convrot convrot_groupsize per_row orig_dtype full_precision_matrix_mult");
  if (unknown.empty()) return;
  throw InputError("the tensor ", name, " is quantised with ", first_few(unknown),
                   ", which is not supported. ", plain_weights_remedy);
}

WeightScale scale_of(const std::string& name, const StoredTensor& weight, const StoredTensor& stored,
                     const json& format) {
  WeightScale scale{stored.values()};
  const bool by_row = !weight.shape.empty() && !stored.shape.empty() && stored.shape[0] == weight.shape[0] &&
                      std::ssize(scale.factors) == weight.shape[0];
  if (weight.shape.empty() || (scale.factors.size() != 1 && !by_row)) {
    throw InputError("the tensor ", name, " has scales of the shape ", shape_text(stored.shape),
                     ", where only one, or one for each row, can be applied. ", plain_weights_remedy);
  }
  if (!std::ranges::all_of(scale.factors, [](double factor) { return std::isfinite(factor); })) {
    throw InputError("the scale of ", name, " is NaN or infinite. Download the model again.");
  }
  if (!format.value("convrot", false)) return scale;
  constexpr std::int64_t largest_group = 4096;
  const std::int64_t group = scale.rotation_group = format.value("convrot_groupsize", std::int64_t{256});
  const auto bits = static_cast<std::uint64_t>(group);
  const bool power_of_four = std::has_single_bit(bits) && std::countr_zero(bits) % 2 == 0;
  if (group < 4 || group > largest_group || !power_of_four || weight.shape.size() != 2 ||
      weight.shape[1] % group != 0) {
    throw InputError("the tensor ", name, " cannot be rotated in groups of ", group, " columns. ",
                     plain_weights_remedy);
  }
  return scale;
}

// Those for inputs serve only products that are made in eight bits.
TensorTable take_companions(TensorTable& tensors, const std::string& layer) {
  TensorTable companions;
  for (const char* ending : {"weight_scale", "scale_weight", "weight_scale_inv", "input_scale", "scale_input",
                             "activation_scale", "comfy_quant"}) {
    if (auto taken = tensors.extract(layer + ending)) companions[ending] = std::move(taken.mapped());
  }
  for (std::size_t dot = 0; dot != std::string::npos; dot = layer.find('.', dot + 1)) {
    const auto marker = tensors.find(layer.substr(0, dot == 0 ? 0 : dot + 1) + scaled_fp8_marker);
    if (marker != tensors.end()) companions[scaled_fp8_marker] = marker->second;
  }
  return companions;
}

}  // namespace

TensorTable with_scales(TensorFile file) {
  const std::map<std::string, json> formats = layer_formats(file);
  TensorTable& tensors = file.tensors;
  constexpr std::string_view ending = "weight";
  for (auto& [name, weight] : tensors) {
    if (!name.ends_with(ending) || name.ends_with(".scale_weight")) continue;
    const json format = formats.contains(name) ? formats.at(name) : json::object();
    if (!format.empty()) require_known_format(name, format);
    const std::string layer = name.substr(0, name.size() - ending.size());
    // Integers of no stated format may be packed or rotated. They are refused when they are asked for.
    const bool floating = weight.dtype.find('F') != std::string::npos;
    if (!floating && (weight.dtype != "I8" || format.empty())) continue;

    TensorTable companions = take_companions(tensors, layer);
    // transformers' own, despite its name, multiplies too.
    auto stored = companions.find("weight_scale_inv");
    for (const char* other : {"scale_weight", "weight_scale"}) {
      if (companions.contains(other)) stored = companions.find(other);
    }
    if (stored != companions.end()) {
      WeightScale scale = scale_of(name, weight, stored->second, format);
      scale.companions = std::move(companions);
      weight.scale = std::make_shared<const WeightScale>(std::move(scale));
    } else if (!format.empty() && (!floating || weight.dtype.starts_with("F8"))) {
      throw InputError("the scale of ", name, " is missing. Download the model again.");
    }
  }
  std::erase_if(tensors, [](const auto& entry) {
    return entry.first.ends_with("comfy_quant") || entry.first.ends_with(scaled_fp8_marker);
  });
  return std::move(tensors);
}

}  // namespace halftune
