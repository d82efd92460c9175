#include "nn/weights.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "nn/noise.h"
#include "nn/storage/offloaded.h"
#include "nn/storage/quantised.h"
#include "nn/trace.h"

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

struct Weights::Source {
  std::string component;
  Fetch fetch;
  PrecisionPlan plan;
  at::Device device;
  BlockSet offloaded;
  NamedTensors given;
  NamedStores stores;
  bool has_blocks = false;
  std::optional<Dequantiser> dequantiser;
  std::shared_ptr<Offloader> offloader;

  bool offloads(const std::string& block) const {
    return !device.is_cpu() && !device.is_meta() && offloaded.contains(block);
  }
  at::Tensor read(const std::string& path, const Shape& shape, at::TensorOptions options) const {
    return fetch(path.substr(component.size() + 1), shape, options);
  }
};

Weights::Weights(const std::string& component, Fetch fetch, PrecisionPlan plan, at::Device device,
                 BlockSet offloaded)
    : Weights(std::make_shared<Source>(
                  Source{component, std::move(fetch), std::move(plan), device, std::move(offloaded)}),
              component, "") {}

DeclaredBlock Weights::block(const std::string& name) const {
  const std::string path = concat(path_, ".", name);
  if (!block_.empty()) throw RunError("the block ", path, " is declared inside another.");
  Source& source = *source_;
  source.has_blocks = true;
  const bool offloaded = source.offloads(path);
  if (offloaded && !source.offloader) source.offloader = std::make_shared<Offloader>(source.device);
  return {{source_, path, path}, {path, offloaded ? source.offloader : nullptr}};
}

DeclaredBlock Weights::block(const std::string& list, std::size_t index) const {
  return block(concat(list, ".", index));
}

at::TensorOptions Weights::options() const {
  return at::dtype(dtype_of(source_->plan.storage_of(path_))).device(source_->device);
}

at::Tensor Weights::get(const std::string& name, const Shape& shape) const {
  const std::string path = concat(path_, ".", name);
  const Untraced loading;
  at::Tensor tensor = source_->read(path, shape, options());
  if (tensor.defined() && !tensor.is_cpu()) tensor = channels_last(tensor);
  if (tensor.is_meta()) trace_weight(path, tensor.numel() * tensor.element_size());
  (source_->stores[path] = plain_store(tensor, options()))->block = block_;
  return source_->given[path] = tensor;
}

Store Weights::get_weight(const std::string& name, const Shape& shape) const {
  const std::string path = concat(path_, ".", name);
  Source& source = *source_;
  const Untraced loading;
  const bool block_matrix = !block_.empty() && shape.size() > 1;
  const Quantisation quantisation = block_matrix ? source.plan.quantisation_of(path) : Quantisation::none;
  const bool offloaded = block_matrix && source.offloads(block_);
  if (quantisation == Quantisation::none && !offloaded) {
    get(name, shape);
  } else {
    const at::ScalarType dtype = options().dtype().toScalarType();
    source.given[path] = at::empty(shape, options().device(at::kMeta));
    // In the file's own type, so that the codes do not depend on the arithmetic, which a rescue may change.
    const at::Tensor values =
        source.read(path, shape, at::device(source.device.is_meta() ? at::kMeta : at::kCPU));
    const auto keep = [&](const at::Tensor& bytes) {
      if (offloaded) return source.offloader->add(block_, bytes);
      return plain_store(bytes.to(source.device), bytes.options().device(source.device));
    };
    if (!source.dequantiser && quantisation != Quantisation::none) source.dequantiser.emplace(source.device);
    source.stores[path] = quantisation == Quantisation::none
                              ? keep(values.to(dtype).contiguous())
                              : quantised_store(quantisation, values, dtype, *source.dequantiser, keep);
  }
  const Store& store = source.stores.at(path);
  store->block = block_;
  store->offloadable = block_matrix;
  if (block_matrix && source.given[path].is_meta()) trace_weight(path, store->stored_bytes(), block_);
  return store;
}

const NamedTensors& Weights::given() const { return source_->given; }

const NamedStores& Weights::stores() const {
  const Source& source = *source_;
  const auto saves_memory = [&](const auto& entry) {
    const auto& [path, tensor] = entry;
    return tensor.dim() > 1 &&
           (source.plan.quantisation_of(path) != Quantisation::none || source.offloaded.contains(path));
  };
  // A single layer, such as a language model's head, has no blocks to declare.
  if (!source.has_blocks && std::ranges::count_if(source.given, saves_memory) > 1)
    throw RunError(source.component, " declares no blocks, so it can be neither quantised nor offloaded.");
  return source.stores;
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
  return
      [tensors = std::move(tensors)](const std::string& name, const Shape& shape, at::TensorOptions options) {
        if (options.device().is_meta()) return at::empty(shape, options);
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
