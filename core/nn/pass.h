#pragma once

#include "base/block_set.h"
#include "nn/dropout.h"
#include "nn/ops/products.h"
#include "nn/range_watch.h"
#include "nn/tensor_io.h"

namespace halftune {

struct Pass;

// What a linear layer or a convolution computes when nothing adapts it.
struct LayerProduct {
  std::string path;
  ProductWeight weight;
  at::Tensor bias;
  std::optional<Window> window;  // unset: along the input's last axis, as a 1x1 convolution is too

  at::Tensor operator()(const at::Tensor& input) const {
    return window ? convolution_product(input, weight, bias, *window) : linear_product(input, weight, bias);
  }
};

// What an adapter does to one layer.
class LayerUpdate {
 public:
  virtual ~LayerUpdate() = default;

  // The adapted layer's output.
  virtual at::Tensor apply(const LayerProduct& layer, const at::Tensor& input, const Pass& pass) const = 0;

  // For the kernels that take one in. Undefined unless the update is no more than that.
  virtual LowRankUpdate low_rank(const Pass& pass) const = 0;
};

// An adapter, as the layers see it.
class Updates {
 public:
  virtual ~Updates() = default;

  // Null for a layer that is left as it is.
  virtual const LayerUpdate* find(const std::string& path) const = 0;

  // Those that stand in for the model's own, by full path.
  virtual const NamedTensors& tuned() const = 0;
  // Whether some of those are sharded.
  virtual bool is_sharded() const { return false; }
};

// How to run a model for one call. Models hold no such state, so no call can change the next.
struct Pass {
  const Updates* adapter = nullptr;
  double strength = 1;
  BlockSet recompute;
  Dropout dropout;
  RangeWatch* watch = nullptr;
  // Of low rank, and frozen. Its updates are added in full, whatever the other adapter does.
  const Updates* training_adapter = nullptr;
  // Optional. With them, the pass must not be used again once an adapter's values have changed.
  std::shared_ptr<HalfCopies> copies;

  const LayerUpdate* update(const std::string& path) const {
    return adapter == nullptr ? nullptr : adapter->find(path);
  }

  LowRankUpdate low_rank(const std::string& path) const {
    const LayerUpdate* own = update(path);
    return own == nullptr ? LowRankUpdate() : own->low_rank(*this);
  }

  // What both adapters add to a linear layer's product. Unset if one does more than that.
  std::optional<std::vector<LowRankUpdate>> low_ranks(const std::string& path, const at::Tensor& input) const;

  at::Tensor adapted(const LayerProduct& layer, const at::Tensor& input) const;

  // Undefined unless the adapter has a tensor of that full path.
  at::Tensor tuned(const std::string& name) const;

  // Whether it waits for other processes, and so cannot be replayed.
  bool gathers() const { return adapter != nullptr && adapter->is_sharded(); }
};

}  // namespace halftune
