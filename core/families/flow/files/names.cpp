#include "families/flow/files/names.h"

#include <algorithm>

#include "base/block_set.h"
#include "base/error.h"
#include "formats/row_slices.h"

namespace halftune::flow {
namespace {

// The block's number between dots, or nothing outside a list. Unset if the path is not in that group.
std::optional<std::string> number_in(const std::string& list, const std::string& path) {
  if (list.empty()) return "";
  if (!path.starts_with(list + ".")) return std::nullopt;
  const std::size_t end = path.find('.', list.size() + 1);
  if (end == std::string::npos) return std::nullopt;
  return path.substr(list.size(), end + 1 - list.size());
}

// By the first rule that fits, or else by the list's name alone.
std::optional<NativePlace> place_of(const NameRules& rules, const std::string& path, bool is_native) {
  std::optional<NativePlace> plain;
  for (const NameGroup& group : rules) {
    const std::string& list = is_native ? group.native : group.diffusers;
    const std::optional<std::string> number = number_in(list, path);
    if (!number) continue;
    const std::string inner = path.substr(list.size() + number->size());
    const auto placed = [&](const NameRule& rule, const std::string& rest) {
      NativePlace place{concat(group.native, *number, rule.native, rest), {}, rule.change};
      for (const std::string& name : rule.diffusers)
        place.slices.push_back(concat(group.diffusers, *number, name, rest));
      return place;
    };
    for (const NameRule& rule : group.rules) {
      for (const std::string& name : is_native ? std::vector{rule.native} : rule.diffusers) {
        // ComfyUI saves a norm's scale as its weight.
        if (is_native && inner == replace_all(name, ".scale", ".weight")) return placed(rule, "");
        if (is_within(inner, name)) return placed(rule, inner.substr(name.size()));
      }
    }
    if (!list.empty()) plain = placed({inner, {inner}}, "");
  }
  return plain;
}

StoredTensor with_swapped_halves(StoredTensor tensor) {
  const auto swap = [](auto& values) {
    std::ranges::rotate(values, values.begin() + std::ssize(values) / 2);
  };
  // A library's product may round by its operand's alignment, which must then be the same in every run.
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  const auto copy = std::make_shared<std::vector<Line>>(tensor.bytes.size() / sizeof(Line) + 1);
  const std::span own = std::as_writable_bytes(std::span(*copy)).first(tensor.bytes.size());
  std::ranges::copy(tensor.bytes, own.begin());
  swap(own);
  tensor.bytes = own;
  // A null pointer that keeps the bytes alive.
  tensor.file = std::shared_ptr<const MappedFile>(copy, nullptr);
  if (!tensor.scale) return tensor;
  WeightScale scale = *tensor.scale;
  swap(scale.factors);
  tensor.scale = std::make_shared<const WeightScale>(std::move(scale));
  return tensor;
}

}  // namespace

NativePlace native_place(const NameRules& rules, const std::string& diffusers_path) {
  return place_of(rules, diffusers_path, /*is_native=*/false)
      .value_or(NativePlace{diffusers_path, {diffusers_path}});
}

TensorTable with_diffusers_names(const NameRules& rules, const TensorTable& native) {
  TensorTable renamed;
  for (const auto& [name, stored] : native) {
    const NativePlace place = place_of(rules, name, /*is_native=*/true).value_or(NativePlace{name, {name}});
    TensorTable parts = {{place.slices.front(), stored}};
    if (place.slices.size() > 1) {
      const std::int64_t rows = stored.shape.empty() ? 0 : stored.shape[0] / std::ssize(place.slices);
      std::vector<RowSlice> slices;
      slices.reserve(place.slices.size());
      for (const std::string& slice : place.slices) slices.push_back({slice, rows});
      parts = {{name, stored}};
      split_rows(parts, name, "", slices, "");
    }
    StoredTensor& first = parts.begin()->second;
    if (place.change == Change::swapped_halves) first = with_swapped_halves(first);
    if (place.change == Change::six_rows && first.shape.size() == 1) first.shape = {6, first.shape[0] / 6};
    renamed.merge(parts);
    if (!parts.empty())
      throw InputError("holds ", name, " under a second name too. Use the model's own file.");
  }
  return renamed;
}

}  // namespace halftune::flow
