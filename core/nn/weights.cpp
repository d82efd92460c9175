#include "nn/weights.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "formats/tensor_file.h"
#include "nn/cpu/nf4.h"
#include "nn/noise.h"
#include "nn/storage/compressed.h"
#include "nn/storage/offloaded.h"
#include "nn/storage/quantised.h"
#include "nn/storage/sharded.h"
#include "nn/trace.h"

namespace halftune {
namespace {

void evict_pages(const StoredTensor& stored) {
  if (stored.file) stored.file->evict(stored.bytes);
}

// Its pages leave resident memory with it.
at::Tensor passing_view_of(const StoredTensor& stored) {
  const at::Tensor view = view_of(stored);
  const auto release = [view, stored](void*) { evict_pages(stored); };
  return at::from_blob(view.data_ptr(), view.sizes(), view.strides(), release, view.options());
}

at::Tensor joined_rows(std::vector<at::Tensor> parts) {
  return parts.size() == 1 ? parts.front() : at::cat(parts);
}

// ggml's tools drop leading sides of 1.
bool has_shape(const StoredTensor& stored, const Shape& shape) {
  const auto added = std::ssize(shape) - std::ssize(stored.shape);
  if (added < 0) return false;
  Shape padded(added, 1);
  padded.insert(padded.end(), stored.shape.begin(), stored.shape.end());
  return padded == shape;
}

}  // namespace

struct Weights::Source {
  std::string component;
  Fetch fetch;
  PrecisionPlan plan;
  at::Device device;
  BlockSet offloaded;
  ShareExchange* exchange = nullptr;
  NamedTensors given;
  NamedStores stores;
  bool has_blocks = false;
  std::optional<Dequantiser> dequantiser;
  std::shared_ptr<BlockFeed> feed;

  bool feeds(const std::string& block) const {
    return exchange != nullptr || (!device.is_cpu() && !device.is_meta() && offloaded.contains(block));
  }
  at::Tensor read(const std::string& path, const Shape& shape, at::TensorOptions options) const {
    return fetch(path.substr(component.size() + 1), shape, options);
  }

  // The rest is for the matrices of blocks. A packed one is quantised, offloaded, sharded, or narrower than
  // its arithmetic.
  bool packs(const std::string& path, const std::string& block) const {
    return plan.quantisation_of(path) != Quantisation::none || stays_narrow(path) || feeds(block);
  }
  bool stays_narrow(const std::string& path) const { return fetch.stored && plan.rule_of(path).rescued; }
  at::TensorOptions for_packing() const { return at::device(device.is_meta() ? at::kMeta : at::kCPU); }

  // Null unless the matrix is to be decoded from a file.
  const StoredTensor* encoded(const std::string& path, const Shape& shape) const {
    if (!fetch.stored || device.is_meta()) return nullptr;
    read(path, shape, at::kMeta);  // which checks it
    const StoredTensor& stored = fetch.stored->at(path.substr(component.size() + 1));
    return is_encoded(stored) ? &stored : nullptr;
  }

  // They are read in the file's own type, so that the codes do not depend on the arithmetic, which a rescue
  // may change.
  QuantisedValues codes_of(const std::string& path, const Shape& shape) const {
    const Quantisation kind = plan.quantisation_of(path);
    const StoredTensor* stored = encoded(path, shape);
    if (stored == nullptr) return quantised(kind, read(path, shape, for_packing()));
    QuantisedValues values = quantised(kind, shape, std::bind_front(decoded_values, std::cref(*stored)));
    evict_pages(*stored);
    return values;
  }

  // One store for matrices that are planned alike, with the rows of each in turn.
  Store packed(const std::vector<std::pair<std::string, Shape>>& matrices, const std::string& block) {
    const auto keep = [&](const at::Tensor& bytes) {
      if (feeds(block)) return feed->add(block, bytes);
      return plain_store(bytes.to(device), bytes.options().device(device));
    };
    const PrecisionPlan::Rule& rule = plan.rule_of(matrices.front().first);
    const at::ScalarType dtype = dtype_of(rule.storage);
    const auto values_in = [&](at::ScalarType held) {
      std::vector<at::Tensor> parts;
      parts.reserve(matrices.size());
      for (const auto& [path, shape] : matrices)
        parts.push_back(
            read(path, shape, encoded(path, shape) != nullptr ? for_packing().dtype(held) : for_packing())
                .to(held));
      return joined_rows(std::move(parts)).contiguous();
    };
    if (rule.quantisation == Quantisation::none) {
      if (!stays_narrow(matrices.front().first)) return keep(values_in(dtype));
      const at::Tensor narrow = values_in(at::kHalf);
      const bool fits = narrow.is_meta() || all_finite(narrow);
      return fits ? widening_store(keep(narrow)) : keep(values_in(dtype));
    }
    std::vector<at::Tensor> codes;
    std::vector<at::Tensor> scales;
    Shape whole = matrices.front().second;
    whole[0] = 0;
    for (const auto& [path, shape] : matrices) {
      QuantisedValues part = codes_of(path, shape);
      codes.push_back(std::move(part.codes));
      scales.push_back(std::move(part.scales));
      whole[0] += shape[0];
    }
    if (!dequantiser) dequantiser.emplace(device);
    const QuantisedValues joined{joined_rows(std::move(codes)), joined_rows(std::move(scales))};
    return c10::make_intrusive<QuantisedStore>(rule.quantisation, joined, whole, dtype, plan.matmul,
                                               *dequantiser, keep);
  }

  Store add_matrix(const std::string& path, const std::string& block, const Shape& shape,
                   const Store& store) {
    if (packs(path, block))
      given[path] = at::empty(shape, at::dtype(dtype_of(plan.storage_of(path))).device(at::kMeta));
    if (given.at(path).is_meta()) trace_weight(path, store->stored_bytes(), block);
    store->block = block;
    return stores[path] = store;
  }
};

Weights::Weights(const std::string& component, Fetch fetch, PrecisionPlan plan, at::Device device,
                 BlockSet offloaded, ShareExchange* exchange)
    : Weights(std::make_shared<Source>(Source{component, std::move(fetch), std::move(plan), device,
                                              std::move(offloaded), exchange}),
              component, "") {}

DeclaredBlock Weights::block(const std::string& name) const {
  const std::string path = concat(path_, ".", name);
  if (!block_.empty()) throw RunError("the block ", path, " is declared inside another.");
  Source& source = *source_;
  source.has_blocks = true;
  const bool is_fed = source.feeds(path);
  if (is_fed && !source.feed && source.exchange != nullptr)
    source.feed = std::make_shared<ShardFeed>(*source.exchange, source.device);
  if (is_fed && !source.feed) source.feed = std::make_shared<Offloader>(source.device);
  return {{source_, path, path}, {path, is_fed ? source.feed : nullptr}};
}

DeclaredBlock Weights::block(const std::string& list, std::size_t index) const {
  return block(concat(list, ".", index));
}

Weights Weights::unquantised() const {
  PrecisionPlan& plan = source_->plan;
  plan.rules.try_emplace(path_, plan.rule_of(path_));
  for (auto& [module, rule] : plan.rules) {
    if (is_within(module, path_)) rule.quantisation = Quantisation::none;
  }
  return *this;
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
  if (source.stores.contains(path)) return source.stores.at(path);
  const bool block_matrix = !block_.empty() && shape.size() > 1;
  if (block_matrix && source.packs(path, block_))
    return source.add_matrix(path, block_, shape, source.packed({{path, shape}}, block_));
  if (compresses(shape)) {
    const Store store = CompressedStore::where_it_pays(source.read(path, shape, at::kCPU).contiguous(),
                                                       options().dtype().toScalarType());
    source.given[path] = at::empty(shape, options().device(at::kMeta));
    return source.add_matrix(path, block_, shape, store);
  }
  get(name, shape);
  return block_matrix ? source.add_matrix(path, block_, shape, source.stores.at(path))
                      : source.stores.at(path);
}

bool Weights::compresses(const Shape& shape) const {
  return source_->plan.compresses && source_->device.is_cpu() && CompressedStore::suits(shape);
}

Store Weights::get_joined(const std::vector<RowSlice>& layers, std::int64_t inputs) const {
  Source& source = *source_;
  const Untraced loading;
  const auto path_of = [&](const RowSlice& layer) { return concat(path_, ".", layer.name, ".weight"); };
  const auto apart = [&] {
    for (const RowSlice& layer : layers) (*this / layer.name).get_weight("weight", {layer.rows, inputs});
    return Store();
  };
  const std::string first = path_of(layers.front());
  const auto fits = [&](const RowSlice& layer) {
    return source.plan.storage_of(path_of(layer)) == source.plan.storage_of(first) &&
           source.plan.quantisation_of(path_of(layer)) == source.plan.quantisation_of(first) &&
           source.plan.rule_of(path_of(layer)).rescued == source.plan.rule_of(first).rescued &&
           layer.rows * inputs % nf4_block == 0;
  };
  if (block_.empty() || target_of(source.device).is_cpu() || !std::ranges::all_of(layers, fits))
    return apart();

  const bool packs = source.packs(first, block_);
  Store whole;
  if (packs) {
    std::vector<std::pair<std::string, Shape>> matrices;
    matrices.reserve(layers.size());
    for (const RowSlice& layer : layers) matrices.emplace_back(path_of(layer), Shape{layer.rows, inputs});
    whole = source.packed(matrices, block_);
  } else {
    const at::TensorOptions planned = (*this / layers.front().name).options();
    std::vector<at::Tensor> parts;
    for (const RowSlice& layer : layers) {
      const at::Tensor& part = parts.emplace_back(source.read(path_of(layer), {layer.rows, inputs}, planned));
      // Those of a component that is tuned whole do not come to the device.
      if (!part.defined() || part.device().type() != source.device.type()) return apart();
    }
    whole = plain_store(at::cat(parts), planned);
  }
  for (std::int64_t row = 0; const RowSlice& layer : layers) {
    const Store part = whole->rows(std::exchange(row, row + layer.rows), layer.rows);
    if (!packs) source.given[path_of(layer)] = part->values();
    source.add_matrix(path_of(layer), block_, {layer.rows, inputs}, part);
  }
  return whole;
}

Weights Weights::streamed() const {
  const auto fetch = [source = source_](const std::string& name, const Shape& shape,
                                        at::TensorOptions options) {
    const bool is_plain = source->fetch.stored && !options.device().is_meta() &&
                          source->encoded(concat(source->component, ".", name), shape) == nullptr;
    // With no dtype, a tensor that is used in place takes its pages with it.
    return is_plain ? source->fetch(name, shape, at::kCPU).to(options).contiguous()
                    : source->fetch(name, shape, options);
  };
  return {Weights(source_->component, fetch, source_->plan, source_->device).source_, path_, ""};
}

at::Tensor Weights::get_rows(const std::string& name, const Shape& shape,
                             const std::vector<std::int64_t>& rows) const {
  const Source& source = *source_;
  const std::string path = concat(path_, ".", name);
  const Untraced loading;
  if (source.device.is_meta()) return at::empty({std::ssize(rows), shape[1]}, at::kMeta);
  const StoredTensor* stored = source.encoded(path, shape);
  if (stored == nullptr)
    return source.read(path, shape, at::kCPU).index_select(0, at::tensor(rows)).to(at::kFloat);
  std::vector<at::Tensor> values;
  values.reserve(rows.size());
  for (const std::int64_t row : rows) {
    TORCH_CHECK_INDEX(row >= 0 && row < shape[0], path, " has no row ", row);
    values.push_back(decoded_values(*stored, row * shape[1], shape[1]));
  }
  evict_pages(*stored);
  return at::stack(values);
}

const NamedTensors& Weights::given() const { return source_->given; }

const NamedStores& Weights::stores() const {
  const Source& source = *source_;
  if (source.feed) source.feed->finish();
  const auto saves_memory = [&](const auto& entry) {
    const auto& [path, tensor] = entry;
    return tensor.dim() > 1 &&
           (source.plan.quantisation_of(path) != Quantisation::none || source.offloaded.contains(path));
  };
  // A single layer, such as a language model's head, has no blocks to declare.
  if (!source.has_blocks && std::ranges::count_if(source.given, saves_memory) > 1)
    throw RunError(source.component, " declares no blocks, so it can be neither quantised nor offloaded.");
  const auto has_eight_bit_products = [](const auto& entry) {
    const QuantisedStore* store = QuantisedStore::of(entry.second);
    return store != nullptr && store->eight_bit_products;
  };
  if (source.plan.matmul == Matmul::eight_bit && source.dequantiser &&
      std::ranges::none_of(source.stores, has_eight_bit_products)) {
    throw InputError("precision.matmul: 8bit needs layers whose sides are multiples of 16, and ",
                     source.component, " has none. Use \"half\".");
  }
  return source.stores;
}

Weights::Fetch fetch_stored(fs::path origin, TensorTable tensors) {
  const auto table = std::make_shared<const TensorTable>(std::move(tensors));
  Weights::Fetch fetch = [origin = std::move(origin), table](const std::string& name, const Shape& shape,
                                                             at::TensorOptions options) {
    const auto found = table->find(name);
    if (found == table->end()) {
      throw InputError(origin.string(), ": the tensor ", name, " is missing. Download the complete model.");
    }
    const StoredTensor& stored = found->second;
    if (stored.dtype.find('F') == std::string::npos && !is_encoded(stored)) {
      throw InputError(origin.string(), ": the tensor ", name, " is quantised to ", stored.dtype,
                       ". Use fp16, bf16 or fp32 weights.");
    }
    if (!has_shape(stored, shape)) {
      throw InputError(origin.string(), ": the tensor ", name, " has the shape ", shape_text(stored.shape),
                       " instead of ", shape_text(shape),
                       ". Use a standard model, with its own configuration.");
    }
    if (options.device().is_meta()) return at::empty(shape, options);
    if (!options.has_dtype()) return passing_view_of(stored).view(shape);

    const at::Tensor values =
        is_encoded(stored) ? view_of(stored, options.dtype().toScalarType()) : view_of(stored);
    at::Tensor tensor = values.to(options).contiguous().view(shape);
    if (tensor.const_data_ptr() != stored.bytes.data()) evict_pages(stored);
    return tensor;
  };
  fetch.stored = table;
  return fetch;
}

Weights::Fetch fetch_in_place(TensorTable tensors) {
  return
      [tensors = std::move(tensors)](const std::string& name, const Shape& shape, at::TensorOptions options) {
        if (options.device().is_meta()) return at::empty(shape, options);
        const StoredTensor& stored = tensors.at(name);
        if (!is_encoded(stored)) return view_of(stored).view(shape);
        // It cannot stay in its file, so it takes as little room as it can.
        at::Tensor values = view_of(stored, at::kHalf).view(shape);
        evict_pages(stored);
        return values;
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
  return [seed, pool = normal_noise({pool_size}, seed), start = std::int64_t{0}](
             const std::string& name, const Shape& shape, at::TensorOptions options) mutable {
    if (options.device().is_meta()) return at::empty(shape, options);
    // A table whose rows are looked up is the same each time, and takes no room, since its rows overlap.
    if (!options.has_dtype() && name.starts_with("embed_tokens"))
      return (0.05 * normal_noise({shape[0] + shape[1]}, seed)).as_strided(shape, {1, 1});
    pool = pool.to(options.device());
    start = (start + 7919) % pool_size;
    const std::int64_t count = c10::multiply_integers(shape);
    const std::int64_t turns = (start + count) / pool_size + 1;
    const at::Tensor values = (turns == 1 ? pool : pool.repeat({turns})).narrow(0, start, count).view(shape);
    if (shape.size() > 1) {
      const std::int64_t fan_in = count / shape[0];
      return (values * (0.5 / std::sqrt(static_cast<double>(fan_in)))).to(options);
    }
    return (values * 0.05 + (name.ends_with("weight") ? 1 : 0)).to(options);
  };
}

}  // namespace halftune
