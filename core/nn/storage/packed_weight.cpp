#include "nn/storage/packed_weight.h"

#include <ATen/ATen.h>

#include "nn/precision.h"
#include "nn/storage/weight_layout.h"

namespace halftune {

std::int64_t PackedWeight::stored_bytes() const {
  if (dequantiser_) return quantised_bytes(quantisation_, shape_);
  return c10::multiply_integers(shape_) * static_cast<std::int64_t>(planned_.dtype().itemsize());
}

at::Tensor PackedWeight::part(std::size_t index) const {
  if (offloader_) return offloader_->on_device(std::get<Offloader::Place>(parts_[index]));
  return std::get<at::Tensor>(parts_[index]);
}

at::Tensor PackedWeight::values() const {
  // As one that stays on the device, so that offloading changes no kernel.
  if (!dequantiser_) return channels_last(part(0));
  return (*dequantiser_)(quantisation_, {part(0), part(1)}, shape_, planned_.dtype().toScalarType());
}

at::Tensor PackedWeight::inspected() const {
  const OffloadScope scope(offloader_.get());
  return values();
}

c10::intrusive_ptr<PackedWeight> PackedWeights::add(const std::string& path, const at::Tensor& values,
                                                    at::TensorOptions planned, Quantisation quantisation,
                                                    bool offloaded) {
  auto weight = c10::make_intrusive<PackedWeight>();
  weight->quantisation_ = quantisation;
  weight->shape_ = values.sizes().vec();
  weight->planned_ = planned;
  if (offloaded) {
    if (!offloader_) offloader_ = std::make_shared<Offloader>(planned.device());
    weight->offloader_ = offloader_;
  }
  const auto store = [&](const at::Tensor& part) {
    if (offloaded) {
      weight->parts_.emplace_back(offloader_->add(enclosing_block(path), part));
    } else {
      weight->parts_.emplace_back(part.to(planned.device()));
    }
  };
  if (quantisation == Quantisation::none) {
    store(values.to(planned.dtype()).contiguous());
  } else {
    if (!dequantiser_) dequantiser_.emplace(planned.device());
    weight->dequantiser_ = dequantiser_;
    const QuantisedValues parts = quantised(quantisation, values);
    store(parts.codes);
    store(parts.scales);
  }
  return named_[path] = weight;
}

}  // namespace halftune
