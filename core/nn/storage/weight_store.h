#pragma once

#include <ATen/core/ivalue.h>

#include <map>

#include "base/choices.h"

namespace halftune {

// Holds a frozen tensor in some form, and gives it to whatever computes with it. Each form has a file in this
// folder, and may keep its bytes in stores of another form. One on the meta device answers as a real one
// does.
class WeightStore : public torch::CustomClassHolder {
 public:
  // In the planned dtype and on the device, with no host synchronisation. They may be made anew at each call,
  // and so are not to be kept.
  virtual at::Tensor values() const = 0;

  // Some rows of a matrix, over the same bytes. Each end lies at a multiple of 64 values.
  virtual c10::intrusive_ptr<WeightStore> rows(std::int64_t first, std::int64_t count) const = 0;

  // Wherever they are kept.
  virtual std::int64_t stored_bytes() const = 0;
  // What values() would allocate on that device, beside the stored bytes.
  virtual std::int64_t unpacking_bytes(at::Device /*device*/) const { return 0; }

  virtual at::Device device() const = 0;  // that uses it
  virtual Quantisation quantisation() const { return Quantisation::none; }
  virtual bool offloaded() const { return false; }
  // Whether values() copies from the host, with no feed to bring them ahead.
  virtual bool uploads() const { return false; }

  std::string block;  // the declared block that it lies in, if any
};

using Store = c10::intrusive_ptr<WeightStore>;
using NamedStores = std::map<std::string, Store>;

// The tensor itself. If it is not of the planned dtype and device, it is converted at each use.
Store plain_store(at::Tensor tensor, at::TensorOptions planned);

// Holds a weight in half precision, and gives it in fp32.
Store widening_store(Store narrow);

// A frozen weight, dense and in the order that suits its device. Tensor cores read a convolution's channels
// last, and cuDNN would otherwise reorder its weight at every call.
at::Tensor channels_last(const at::Tensor& weight);

// What a product multiplies by: a tensor, or a store, which it asks again in the backward pass.
struct ProductWeight {
  ProductWeight(at::Tensor plain = {}) : tensor(std::move(plain)) {}
  ProductWeight(Store frozen) : store(std::move(frozen)) {}

  at::Tensor values() const { return store ? store->values() : tensor; }

  at::Tensor tensor;
  Store store;
};

}  // namespace halftune
