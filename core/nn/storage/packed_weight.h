#pragma once

#include <ATen/core/ivalue.h>

#include <map>
#include <variant>

#include "nn/storage/offloader.h"
#include "nn/storage/quantisation.h"

namespace halftune {

// A frozen matrix that is quantised, offloaded or both. It is a tensor on its device only while it is used.
class PackedWeight : public torch::CustomClassHolder {
 public:
  Quantisation quantisation() const { return quantisation_; }
  std::int64_t stored_bytes() const;
  at::Device device() const { return planned_.device(); }  // that uses it
  bool offloaded() const { return offloader_ != nullptr; }

  // In the planned dtype, made anew at each call with no host synchronisation. Not to be kept.
  at::Tensor values() const;

  // The same, outside a pass.
  at::Tensor inspected() const;

 private:
  friend class PackedWeights;
  using Part = std::variant<at::Tensor, Offloader::Place>;

  at::Tensor part(std::size_t index) const;

  Quantisation quantisation_ = Quantisation::none;
  std::vector<std::int64_t> shape_;
  at::TensorOptions planned_;
  std::vector<Part> parts_;  // the values, or the codes and the scales
  std::optional<Dequantiser> dequantiser_;
  std::shared_ptr<Offloader> offloader_;
};

using NamedPackedWeights = std::map<std::string, c10::intrusive_ptr<PackedWeight>>;

// Those of one component. Copies share them.
class PackedWeights {
 public:
  // From the values on the CPU, in any floating type. The path is the tensor's full one.
  c10::intrusive_ptr<PackedWeight> add(const std::string& path, const at::Tensor& values,
                                       at::TensorOptions planned, Quantisation quantisation, bool offloaded);

  const NamedPackedWeights& named() const { return named_; }

  // A model holds one while it runs forward.
  OffloadScope scope() const { return OffloadScope(offloader_.get()); }

 private:
  NamedPackedWeights named_;
  std::optional<Dequantiser> dequantiser_;
  std::shared_ptr<Offloader> offloader_;
};

// What a product multiplies by: a tensor, or a packed weight, which it unpacks again in the backward pass.
struct ProductWeight {
  ProductWeight(at::Tensor plain = {}) : tensor(std::move(plain)) {}
  ProductWeight(c10::intrusive_ptr<PackedWeight> frozen) : packed(std::move(frozen)) {}

  at::Tensor values() const { return packed ? packed->values() : tensor; }

  at::Tensor tensor;
  c10::intrusive_ptr<PackedWeight> packed;
};

}  // namespace halftune
