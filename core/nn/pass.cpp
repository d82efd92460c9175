#include "nn/pass.h"

#include <ATen/ATen.h>

#include "nn/storage/stand_ins.h"

namespace halftune {
namespace {

LowRankUpdate frozen_update(const Pass& pass, const std::string& path) {
  return Pass{.adapter = pass.training_adapter}.low_rank(path);
}

}  // namespace

std::optional<std::vector<LowRankUpdate>> Pass::low_ranks(const std::string& path,
                                                          const at::Tensor& input) const {
  std::vector<LowRankUpdate> all;
  if (const LayerUpdate* own = update(path)) {
    LowRankUpdate& trained = all.emplace_back(own->low_rank(*this));
    if (!trained.down.defined()) return std::nullopt;
    trained.mask = dropout.mask(path, input.numel() / input.size(-1), trained.down.size(0));
  }
  if (LowRankUpdate frozen = frozen_update(*this, path); frozen.down.defined())
    all.push_back(std::move(frozen));
  return all;
}

at::Tensor Pass::tuned(const std::string& name) const {
  if (adapter == nullptr) return {};
  const auto found = adapter->tuned().find(name);
  return found == adapter->tuned().end() ? at::Tensor() : whole_values(found->second);
}

at::Tensor Pass::adapted(const LayerProduct& layer, const at::Tensor& input) const {
  if (const auto all = layer.window ? std::nullopt : low_ranks(layer.path, input))
    return linear_product(input, layer.weight, layer.bias, *all, copies.get());
  const LayerUpdate* own = update(layer.path);
  at::Tensor output = own == nullptr ? layer(input) : own->apply(layer, input, *this);
  const LowRankUpdate frozen = frozen_update(*this, layer.path);
  if (!frozen.down.defined()) return output;
  const LayerProduct down{{}, frozen.down, {}, layer.window};
  const LayerProduct up{{}, frozen.up, {}, layer.window ? std::optional(Window()) : std::nullopt};
  return at::add(output, up(down(input)), frozen.scale);
}

}  // namespace halftune
