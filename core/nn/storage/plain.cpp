#include <ATen/DeviceAccelerator.h>

#include "nn/storage/weight_store.h"
#include "nn/trace.h"

namespace halftune {
namespace {

class PlainStore final : public WeightStore {
 public:
  PlainStore(at::Tensor tensor, at::TensorOptions planned) : tensor_(std::move(tensor)), planned_(planned) {}

  at::Tensor values() const override { return channels_last(tensor_.to(planned_)); }
  Store rows(std::int64_t first, std::int64_t count) const override {
    return plain_store(tensor_.narrow(0, first, count), planned_);
  }
  std::int64_t stored_bytes() const override { return static_cast<std::int64_t>(tensor_.nbytes()); }
  at::Device device() const override { return planned_.device(); }
  bool uploads() const override { return tensor_.is_cpu() && !device().is_cpu(); }

 private:
  at::Tensor tensor_;
  at::TensorOptions planned_;
};

}  // namespace

Store plain_store(at::Tensor tensor, at::TensorOptions planned) {
  return c10::make_intrusive<PlainStore>(std::move(tensor), planned);
}

// A 1x1 convolution runs as a matrix product. fp32 is the VAE's, whose large maps would be copied to match.
at::Tensor channels_last(const at::Tensor& weight) {
  const bool reorders = at::isAccelerator(target_of(weight.device()).type()) && weight.dim() == 4 &&
                        weight.size(2) > 1 && weight.scalar_type() != at::kFloat;
  return weight.contiguous(reorders ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

}  // namespace halftune
