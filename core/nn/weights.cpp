#include "nn/weights.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "nn/noise.h"
#include "nn/storage/weight_layout.h"

namespace halftune {
namespace {

// Its pages leave resident memory with it.
at::Tensor passing_view_of(const StoredTensor& stored) {
  const at::Tensor view = view_of(stored);
  const auto evict_pages = [view, stored](void*) {
    if (stored.file) stored.file->evict(stored.bytes);
  };
  return at::from_blob(view.data_ptr(), view.sizes(), view.strides(), evict_pages, view.options());
}

}  // namespace

Weights::Weights(const std::string& component, Fetch fetch, PrecisionPlan plan, at::Device device,
                 BlockSet offloaded)
    : Weights(std::make_shared<Source>(
                  Source{component.size(), std::move(fetch), std::move(plan), device, std::move(offloaded)}),
              component) {}

at::TensorOptions Weights::options() const {
  return at::dtype(dtype_of(source_->plan.storage_of(path_))).device(source_->device);
}

at::Tensor Weights::get(const std::string& name, const Shape& shape) const {
  const std::string path = concat(path_, ".", name);
  const at::Tensor tensor = source_->fetch(path.substr(source_->component_length + 1), shape, options());
  return source_->given[path] = tensor.defined() && !tensor.is_cpu() ? channels_last(tensor) : tensor;
}

ProductWeight Weights::get_weight(const std::string& name, const Shape& shape) const {
  const std::string path = concat(path_, ".", name);
  Source& source = *source_;
  const Quantisation quantisation = source.plan.quantisation_of(path, shape);
  const bool offloaded =
      !source.device.is_cpu() && is_block_matrix(path, shape) && source.offloaded.contains(path);
  if (source.device.is_meta() || (quantisation == Quantisation::none && !offloaded)) return get(name, shape);

  source.given[path] = at::empty(shape, options().device(at::kMeta));
  // In the file's own type, so that the codes do not depend on the arithmetic, which a rescue may change.
  const at::Tensor values =
      source.fetch(path.substr(source.component_length + 1), shape, at::device(at::kCPU));
  return source.packed.add(path, values, options(), quantisation, offloaded);
}

Weights::Fetch fetch_stored(fs::path origin, TensorTable tensors) {
  return [origin = std::move(origin), tensors = std::move(tensors)](
             const std::string& name, const Shape& shape, at::TensorOptions options) {
    const auto found = tensors.find(name);
    if (found == tensors.end()) {
      throw InputError(origin.string(), ": the tensor ", name, " is missing. Download the complete model.");
    }
    const StoredTensor& stored = found->second;
    if (stored.shape != shape) {
      throw InputError(origin.string(), ": the tensor ", name, " has the shape ", shape_text(stored.shape),
                       " instead of ", shape_text(shape),
                       ". Use a standard model, with its own configuration.");
    }
    if (stored.dtype.find('F') == std::string::npos && !stored.scale) {
      throw InputError(origin.string(), ": the tensor ", name, " is quantised to ", stored.dtype,
                       ". Use fp16, bf16 or fp32 weights.");
    }
    if (options.device().is_meta()) return at::empty(shape, options);
    if (!options.has_dtype()) return passing_view_of(stored);

    at::Tensor tensor = view_of(stored).to(options).contiguous();
    if (tensor.const_data_ptr() != stored.bytes.data() && stored.file) stored.file->evict(stored.bytes);
    return tensor;
  };
}

Weights::Fetch fetch_in_place(TensorTable tensors) {
  return [tensors = std::move(tensors)](const std::string& name, const Shape&, at::TensorOptions) {
    const StoredTensor& stored = tensors.at(name);
    // A scaled weight cannot stay in its file, so it takes as little room as it can.
    return stored.scale ? passing_view_of(stored).to(at::kHalf) : view_of(stored);
  };
}

Weights::Fetch fetch_shapes() {
  return [](const std::string&, const Shape& shape, at::TensorOptions options) {
    return at::empty(shape, options.device(at::kMeta));
  };
}

Weights::Fetch fetch_random(std::uint64_t seed) {
  // Drawing billions of values would take longer than the timings; every tensor is cut from one pool.
  constexpr std::int64_t pool_size = 1'000'003;
  return [pool = normal_noise({pool_size}, seed), start = std::int64_t{0}](
             const std::string& name, const Shape& shape, at::TensorOptions options) mutable {
    if (options.device().is_meta()) return at::empty(shape, options);
    pool = pool.to(options.device());
    start = (start + 7919) % pool_size;
    const std::int64_t count = c10::multiply_integers(shape);
    const at::Tensor values =
        pool.repeat({(start + count) / pool_size + 1}).narrow(0, start, count).view(shape);
    if (shape.size() > 1) {
      const std::int64_t fan_in = count / shape[0];
      return (values * (0.5 / std::sqrt(static_cast<double>(fan_in)))).to(options);
    }
    return (values * 0.05 + (name.ends_with("weight") ? 1 : 0)).to(options);
  };
}

}  // namespace halftune
