#include "nn/storage/block_feed.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/graph_task.h>

#include "base/rounding.h"

namespace halftune {
namespace {

// As that of a tensor of its own, or a library might choose another kernel and round differently.
constexpr std::int64_t device_alignment = 512;

struct FedStore final : WeightStore {
  // Laid out as one that stays on the device, so that feeding it changes no kernel.
  at::Tensor values() const override {
    return channels_last(
        feed->on_device(index).narrow(0, offset, stored_bytes()).view(like.scalar_type()).view(like.sizes()));
  }
  Store rows(std::int64_t first, std::int64_t count) const override {
    auto part = c10::make_intrusive<FedStore>(*this);
    part->offset += first * like.stride(0) * like.element_size();
    part->like = like.narrow(0, first, count);
    return part;
  }
  std::int64_t stored_bytes() const override { return static_cast<std::int64_t>(like.nbytes()); }
  at::Device device() const override { return feed->device(); }
  bool offloaded() const override { return is_on_host; }

  std::shared_ptr<BlockFeed> feed;
  std::size_t index = 0;    // of its block
  std::int64_t offset = 0;  // in that
  at::Tensor like;
  bool is_on_host = false;
};

bool holds_block(const std::unique_ptr<BlockFeed::Arrival>& arrival, std::size_t block) {
  return arrival && arrival->block == block && !arrival->is_stale();
}

}  // namespace

std::int64_t BlockFeed::append(std::string_view block, std::int64_t bytes) {
  if (blocks_.empty() || blocks_.back().path != block) blocks_.push_back({std::string(block)});
  std::int64_t& end = blocks_.back().bytes;
  return std::exchange(end, end + rounded_up(bytes, device_alignment));
}

Store BlockFeed::store_at(std::int64_t offset, const at::Tensor& tensor, bool offloaded) {
  auto store = c10::make_intrusive<FedStore>();
  store->feed = shared_from_this();
  store->index = blocks_.size() - 1;
  store->offset = offset;
  store->like = at::empty_like(tensor, at::device(at::kMeta));
  store->is_on_host = offloaded;
  return store;
}

at::Tensor BlockFeed::on_device(std::size_t block) {
  const bool backward = torch::autograd::get_current_graph_task_id() >= 0;
  // Outside a pass, nothing would take it off the device again.
  if (!backward && !in_block_) return bring(block)->bytes();
  if (!holds_block(current_, block)) turn_to(block, backward);
  return current_->bytes();
}

void BlockFeed::turn_to(std::size_t block, bool backward) {
  if (backward) {
    torch::autograd::Engine::get_default_engine().queue_callback([self = shared_from_this()] {
      self->current_.reset();
      self->next_.reset();
    });
  }
  current_ = std::move(next_);
  if (!holds_block(current_, block)) {
    current_.reset();
    current_ = bring(block);
  }
  blocks_[block].has_run = true;
  // A model may stop short of its last blocks, and one that was sent ahead in vain would stay.
  const std::size_t next = backward ? block - 1 : block + 1;
  if (next < blocks_.size() && blocks_[next].has_run) next_ = bring(next);
}

void BlockFeed::keep_if_last(at::TensorList outputs) {
  if (!current_ || current_->block + 1 != blocks_.size()) return;
  const auto kept = std::make_shared<std::unique_ptr<Arrival>>(std::move(current_));
  for (const at::Tensor& output : outputs) {
    if (!output.grad_fn()) continue;
    output.register_hook([self = shared_from_this(), kept](const at::Tensor&) {
      if (!*kept) return;
      self->next_ = std::move(*kept);
      self->turn_to(self->next_->block, /*backward=*/true);
    });
  }
}

void BlockFeed::leave_block(bool failed) {
  in_block_ = false;
  current_.reset();
  if (failed) next_.reset();
}

}  // namespace halftune
