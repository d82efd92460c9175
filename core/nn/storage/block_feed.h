#pragma once

#include <memory>

#include "nn/storage/weight_store.h"

namespace halftune {

// Keeps tensors of a model's blocks elsewhere, and brings a block's to the device when one is asked for.
// Meanwhile the block that comes next is on its way, so at most two are there, and none after a pass. One
// thread uses it at a time.
class BlockFeed : public std::enable_shared_from_this<BlockFeed> {
 public:
  // The bytes of one block, on the device or on their way there.
  class Arrival {
   public:
    explicit Arrival(std::size_t own_block) : block(own_block) {}
    Arrival(const Arrival&) = delete;
    Arrival& operator=(const Arrival&) = delete;
    virtual ~Arrival() = default;

    // Work that is queued from now on sees them complete.
    virtual const at::Tensor& bytes() = 0;
    virtual bool is_stale() const { return false; }

    std::size_t block;
  };

  explicit BlockFeed(at::Device device) : device_(device) {}
  BlockFeed(const BlockFeed&) = delete;
  BlockFeed& operator=(const BlockFeed&) = delete;
  virtual ~BlockFeed() = default;

  // Takes a contiguous CPU tensor. Blocks come one after another, best in the order in which they run.
  // Whoever keeps the store's values keeps their whole block on the device.
  virtual Store add(std::string_view block, const at::Tensor& tensor) = 0;
  // Once all are added.
  virtual void finish() {}

  // Around the forward pass of a block. After a failure, the next one is not waited for.
  void enter_block() { in_block_ = true; }
  void leave_block(bool failed);
  // Before leaving. The last block is the first that the backward pass needs, so it stays for as long as the
  // history of its outputs does.
  void keep_if_last(at::TensorList outputs);

  at::Tensor on_device(std::size_t block);
  at::Device device() const { return device_; }

 protected:
  struct Block {
    std::string path;
    std::int64_t bytes = 0;
    bool has_run = false;
  };

  // Makes room for so many bytes at the end of that block, which is the last or a new one. Returns their
  // offset in it.
  std::int64_t append(std::string_view block, std::int64_t bytes);
  // For a tensor that lies at that offset in the last block.
  Store store_at(std::int64_t offset, const at::Tensor& tensor, bool offloaded);

  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  virtual std::unique_ptr<Arrival> bring(std::size_t block) = 0;
  void turn_to(std::size_t block, bool backward);

  at::Device device_;
  std::vector<Block> blocks_;
  bool in_block_ = false;
  std::unique_ptr<Arrival> current_;
  std::unique_ptr<Arrival> next_;
};

}  // namespace halftune
