#include "nn/storage/sharded.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace halftune {
namespace {

class Gathering final : public BlockFeed::Arrival {
 public:
  Gathering(ShareExchange& exchange, const BlockShares& shares, std::size_t index)
      : Arrival(index),
        exchange_(exchange),
        generation_(exchange.generation()),
        bytes_(shares.own.new_empty({shares.cuts.back()})),
        wait_(exchange.gather(shares, bytes_)) {}

  // The transfer holds the memory until it ends.
  ~Gathering() override {
    try {
      wait_();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next collective fails too
    }
  }

  const at::Tensor& bytes() override {
    wait_();
    return bytes_;
  }
  bool is_stale() const override { return generation_ != exchange_.generation(); }

 private:
  ShareExchange& exchange_;
  std::int64_t generation_;
  at::Tensor bytes_;
  std::function<void()> wait_;
};

}  // namespace

Store ShardFeed::add(std::string_view block, const at::Tensor& tensor) {
  if (!uncut_.empty() && blocks().back().path != block) finish();
  const at::Tensor bytes = tensor.view(-1).view(at::kByte);
  const std::int64_t offset = append(block, bytes.numel());
  uncut_[offset] = bytes;
  return store_at(offset, tensor, /*offloaded=*/false);
}

void ShardFeed::finish() {
  if (uncut_.empty()) return;
  BlockShares shares{.name = blocks().back().path};
  for (std::int64_t rank = 0; rank <= exchange_.ranks(); ++rank)
    shares.cuts.push_back(blocks().back().bytes * rank / exchange_.ranks());
  const std::int64_t first = shares.cuts[exchange_.own_rank()];
  const std::int64_t end = shares.cuts[exchange_.own_rank() + 1];
  shares.own = at::zeros({end - first}, at::dtype(at::kByte).device(device()));
  for (const auto& [offset, bytes] : std::exchange(uncut_, {})) {
    const std::int64_t from = std::max(first, offset);
    if (const std::int64_t count = std::min(end, offset + bytes.numel()) - from; count > 0)
      shares.own.narrow(0, from - first, count).copy_(bytes.narrow(0, from - offset, count));
  }
  offer(std::move(shares));
}

void ShardFeed::offer(BlockShares shares) {
  exchange_.offer(shares_.emplace_back(std::make_shared<const BlockShares>(std::move(shares))));
}

std::unique_ptr<BlockFeed::Arrival> ShardFeed::bring(std::size_t block) {
  return std::make_unique<Gathering>(exchange_, shares_of(block), block);
}

}  // namespace halftune
