#include "nn/storage/offloaded.h"

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>

#include "device/cuda_loading.h"
#include "device/transfer.h"

namespace halftune {
namespace {

// LibTorch rounds pinned memory up to a power of two, so the blocks lie one after another in such pages.
constexpr std::int64_t pinned_page_bytes = std::int64_t{1} << 23;
// As that of a tensor of its own, or a library might choose another kernel and round differently.
constexpr std::int64_t device_alignment = 512;

}  // namespace

template <typename Use>
void Offloader::for_each_piece(std::int64_t start, std::int64_t bytes, const Use& use) const {
  for (std::int64_t done = 0; done < bytes;) {
    const std::int64_t within = (start + done) % pinned_page_bytes;
    const std::int64_t count = std::min(bytes - done, pinned_page_bytes - within);
    use(pages_[(start + done) / pinned_page_bytes].narrow(0, within, count), done);
    done += count;
  }
}

// A block on the device, or on its way there. The memory belongs to the stream that computes. So the carrier
// waits for the work that may still be using it, and that stream waits for the carrier before it reads the
// memory or gives it away.
class Offloader::Upload {
 public:
  Upload(const Offloader& owner, std::size_t block)
      : block_(block),
        bytes_(at::empty({owner.blocks_[block].bytes}, at::dtype(at::kByte).device(owner.device_))),
        user_(c10::impl::VirtualGuardImpl(owner.device_.type()).getStream(owner.device_)),
        arrival_(owner.device_.type()) {
    c10::Event vacated(owner.device_.type());
    vacated.record(user_);
    vacated.block(owner.carrier_);
    const c10::StreamGuard on_carrier(owner.carrier_);
    owner.for_each_piece(owner.blocks_[block].start, bytes_.numel(),
                         [&](const at::Tensor& piece, std::int64_t done) {
                           bytes_.narrow(0, done, piece.numel()).copy_(piece, /*non_blocking=*/true);
                         });
    arrival_.record(owner.carrier_);
  }
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  ~Upload() {
    try {
      bytes();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device fails its next call
    }
  }

  std::size_t block() const { return block_; }

  // Work that is queued from now on sees them complete.
  const at::Tensor& bytes() {
    if (!std::exchange(awaited_, true)) arrival_.block(user_);
    return bytes_;
  }

 private:
  std::size_t block_;
  at::Tensor bytes_;
  c10::Stream user_;
  c10::Event arrival_;
  bool awaited_ = false;
};

struct Offloader::Stored final : WeightStore {
  Stored(Offloader& own, std::int64_t own_offset, const at::Tensor& tensor)
      : owner(own.shared_from_this()),
        index(own.blocks_.size() - 1),
        offset(own_offset),
        like(at::empty_like(tensor, at::device(at::kMeta))) {}

  // Laid out as one that stays on the device, so that offloading changes no kernel.
  at::Tensor values() const override {
    return channels_last(owner->on_device(index)
                             .narrow(0, offset, stored_bytes())
                             .view(like.scalar_type())
                             .view(like.sizes()));
  }
  Store rows(std::int64_t first, std::int64_t count) const override {
    auto part = c10::make_intrusive<Stored>(*this);
    part->offset += first * like.stride(0) * like.element_size();
    part->like = like.narrow(0, first, count);
    return part;
  }
  std::int64_t stored_bytes() const override { return static_cast<std::int64_t>(like.nbytes()); }
  at::Device device() const override { return owner->device_; }
  bool offloaded() const override { return true; }

  std::shared_ptr<Offloader> owner;
  std::size_t index;    // of its block
  std::int64_t offset;  // in that
  at::Tensor like;
};

Offloader::Offloader(at::Device device)
    : device_(device), carrier_(c10::impl::VirtualGuardImpl(device.type()).getNewStream(device)) {}

Offloader::~Offloader() = default;

Store Offloader::add(std::string_view block, const at::Tensor& tensor) {
  if (blocks_.empty() || blocks_.back().path != block) {
    blocks_.push_back(
        {std::string(block), blocks_.empty() ? 0 : blocks_.back().start + blocks_.back().bytes});
  }
  Block& last = blocks_.back();
  const at::Tensor bytes = tensor.view(-1).view(at::kByte);
  const std::int64_t offset = last.bytes;
  last.bytes += (bytes.numel() + device_alignment - 1) / device_alignment * device_alignment;
  while (std::ssize(pages_) * pinned_page_bytes < last.start + last.bytes) {
    const at::Tensor page = at::empty({pinned_page_bytes}, at::kByte);
    const bool pins = std::ssize(pages_) < cuda_support().pinning_budget / pinned_page_bytes;
    pages_.push_back(pins ? pinned_like(page) : page);
  }
  for_each_piece(last.start + offset, bytes.numel(), [&](const at::Tensor& piece, std::int64_t done) {
    piece.copy_(bytes.narrow(0, done, piece.numel()));
  });
  return c10::make_intrusive<Stored>(*this, offset, tensor);
}

at::Tensor Offloader::on_device(std::size_t block) {
  const bool backward = torch::autograd::get_current_graph_task_id() >= 0;
  // Outside a pass, nothing would take it off the device again.
  if (!backward && !in_block_) return Upload(*this, block).bytes();
  if (!current_ || current_->block() != block) turn_to(block, backward);
  return current_->bytes();
}

void Offloader::turn_to(std::size_t block, bool backward) {
  if (backward) {
    torch::autograd::Engine::get_default_engine().queue_callback([self = shared_from_this()] {
      self->current_.reset();
      self->next_.reset();
    });
  }
  current_ = std::move(next_);
  if (!current_ || current_->block() != block) {
    current_.reset();
    current_ = std::make_unique<Upload>(*this, block);
  }
  blocks_[block].has_run = true;
  // A model may stop short of its last blocks, and one that was sent ahead in vain would stay.
  const std::size_t next = backward ? block - 1 : block + 1;
  if (next < blocks_.size() && blocks_[next].has_run) next_ = std::make_unique<Upload>(*this, next);
}

void Offloader::keep_if_last(at::TensorList outputs) {
  if (!current_ || current_->block() + 1 != blocks_.size()) return;
  const auto kept = std::make_shared<std::unique_ptr<Upload>>(std::move(current_));
  for (const at::Tensor& output : outputs) {
    if (!output.grad_fn()) continue;
    output.register_hook([self = shared_from_this(), kept](const at::Tensor&) {
      if (!*kept) return;
      self->next_ = std::move(*kept);
      self->turn_to(self->next_->block(), /*backward=*/true);
    });
  }
}

void Offloader::leave_block(bool failed) {
  in_block_ = false;
  current_.reset();
  if (failed) next_.reset();
}

}  // namespace halftune
