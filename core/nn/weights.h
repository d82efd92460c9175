#pragma once

#include <functional>

#include "base/strings.h"
#include "formats/row_slices.h"
#include "nn/precision.h"
#include "nn/storage/weight_store.h"
#include "nn/tensor_io.h"

namespace halftune {

class BlockFeed;
class ShareExchange;
struct DeclaredBlock;

// Where layers get their tensors, already in their planned dtype and on their device. A cheap handle to one
// module's part of a component: `weights / "mid_block"` goes a level down.
class Weights {
 public:
  // The name is relative to the component. Options with no dtype ask for values that will be read once, in
  // whatever type they have.
  struct Fetch : std::function<at::Tensor(const std::string& name, const Shape&, at::TensorOptions)> {
    using function::function;
    // The tensors that it gives, if they are a file's. Those that are encoded are then quantised as a stream.
    std::shared_ptr<const TensorTable> stored;
  };

  // The matrices of the offloaded blocks stay in host memory, unless the device is the CPU anyway. With an
  // exchange, those of every block are sharded instead.
  Weights(const std::string& component, Fetch fetch, PrecisionPlan plan, at::Device device,
          BlockSet offloaded = {}, ShareExchange* exchange = nullptr);

  template <typename Child>
  Weights operator/(const Child& child) const {
    return {source_, concat(path_, ".", child), block_};
  }

  // Declares a module to be a block, for nn/block.h: the unit that is recomputed, offloaded and rescued. Only
  // the matrices of blocks are ever quantised, offloaded or sharded. They are nearly all of a model, and
  // leave out what is small or sensitive: norms, biases, embeddings, and the first and last layers.
  DeclaredBlock block(const std::string& name) const;
  DeclaredBlock block(const std::string& list, std::size_t index) const;

  // The same module, whose blocks are never quantised, whatever the plan says.
  Weights unquantised() const;

  const std::string& path() const { return path_; }
  at::TensorOptions options() const;  // as planned
  // For a tensor that is held as it is, and for one that is in whatever form the plan gives it.
  at::Tensor get(const std::string& name, const Shape& shape) const;
  Store get_weight(const std::string& name, const Shape& shape) const;
  // Whether that form may be a CompressedStore.
  bool compresses(const Shape& shape) const;
  // Loads the weights of these layers of a block, which get_weight then gives. Where they are copied to an
  // accelerator anyway, and are planned alike, they become the rows of the matrix that this returns.
  // Otherwise it returns null: a CPU reads them where they lie in their file.
  Store get_joined(const std::vector<RowSlice>& layers, std::int64_t inputs) const;

  // The same module, for a component that is too large to hold. What this gives is read anew, is not listed
  // in given(), and leaves memory with the layers that hold it.
  Weights streamed() const;
  // Those rows of a matrix, in fp32 and on the host. A file's other rows are not read.
  at::Tensor get_rows(const std::string& name, const Shape& shape,
                      const std::vector<std::int64_t>& rows) const;

  // Every tensor of the component that was asked for, by full path. One that is quantised or offloaded has
  // only its shape here.
  const NamedTensors& given() const;
  // The same. Call it once the component is built, and before it runs. Throws RunError if it was to be
  // quantised or offloaded, and declared no block.
  const NamedStores& stores() const;

 private:
  struct Source;
  Weights(std::shared_ptr<Source> source, std::string path, std::string block)
      : source_(std::move(source)), path_(std::move(path)), block_(std::move(block)) {}

  std::shared_ptr<Source> source_;
  std::string path_;
  std::string block_;  // that this lies in, if any
};

struct BlockPlace {
  std::string path;
  std::shared_ptr<BlockFeed> feed;  // if it is offloaded or sharded
};

// A type of its own, so that a block is not declared and then run as a plain module by mistake.
struct DeclaredBlock {
  Weights weights;
  BlockPlace place;
};

// Uses a tensor in place where the file has it in the planned dtype, and otherwise converts one at a time.
// On the meta device it only checks names and shapes. Throws InputError for a missing or misshapen tensor.
Weights::Fetch fetch_stored(fs::path origin, TensorTable tensors);

// For a component that is tuned whole, and so is seldom read: the file's own bytes, whatever the plan says.
Weights::Fetch fetch_in_place(TensorTable tensors);

// For a component that exists only in an adapter: shapes without values.
Weights::Fetch fetch_shapes();

// Seeded values that keep activations near unit size, for checks and timings with no model file.
Weights::Fetch fetch_random(std::uint64_t seed);

}  // namespace halftune
