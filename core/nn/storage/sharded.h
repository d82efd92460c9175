#pragma once

#include <functional>

#include "nn/storage/block_feed.h"

namespace halftune {

// The bytes of one block, cut among the processes of a run.
struct BlockShares {
  std::string name;                // the same in every process
  std::vector<std::int64_t> cuts;  // a rank holds the bytes from its cut to the next
  at::Tensor own;
  // For a block that trains. Is given this process's part of some gradients, laid out as `own`, and for each
  // tensor of the block whether it has one. It must allocate nothing.
  std::function<void(const at::Tensor& part, const std::vector<bool>& reached)> add_gradients;

  at::Tensor part_of(const at::Tensor& whole, std::int64_t rank) const {
    return whole.slice(0, cuts[rank], cuts[rank + 1]);
  }
};

// How the processes get each other's shares. Each may ask for any block at any time, or for none. Requests
// throw OutOfMemory if another process could not load its shares.
class ShareExchange {
 public:
  virtual ~ShareExchange() = default;

  virtual std::int64_t own_rank() const = 0;
  virtual std::int64_t ranks() const = 0;

  // The others are served from it for as long as it lives.
  virtual void offer(const std::shared_ptr<const BlockShares>& shares) = 0;

  // Begins to fill `whole`, and returns a call that waits for that.
  virtual std::function<void()> gather(const BlockShares& shares, const at::Tensor& whole) = 0;
  // Each process adds its part of `whole` to its gradients.
  virtual void scatter_gradients(const BlockShares& shares, const at::Tensor& whole,
                                 const std::vector<bool>& reached) = 0;

  // Rises whenever a share may have changed.
  virtual std::int64_t generation() const = 0;
};

// Gathers blocks from all the processes. The exchange must outlive it.
class ShardFeed : public BlockFeed {
 public:
  ShardFeed(ShareExchange& exchange, at::Device device) : BlockFeed(device), exchange_(exchange) {}

  // Of each block, it keeps an even share. Every process must add the same tensors.
  Store add(std::string_view block, const at::Tensor& tensor) override;
  void finish() override;

 protected:
  // Of the next block that has none.
  void offer(BlockShares shares);
  const BlockShares& shares_of(std::size_t block) const { return *shares_.at(block); }
  ShareExchange& exchange() const { return exchange_; }

 private:
  std::unique_ptr<Arrival> bring(std::size_t block) final;

  ShareExchange& exchange_;
  std::vector<std::shared_ptr<const BlockShares>> shares_;
  std::map<std::int64_t, at::Tensor> uncut_;  // the last block's bytes by offset, until its size is known
};

}  // namespace halftune
