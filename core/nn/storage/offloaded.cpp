#include "nn/storage/offloaded.h"

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>

#include "device/cuda_loading.h"
#include "device/transfer.h"

namespace halftune {
namespace {

// LibTorch rounds pinned memory up to a power of two, so the blocks lie one after another in such pages.
constexpr std::int64_t pinned_page_bytes = std::int64_t{1} << 23;

}  // namespace

template <typename Use>
void Offloader::for_each_piece(std::size_t block, std::int64_t offset, std::int64_t bytes,
                               const Use& use) const {
  const std::int64_t start = starts_[block] + offset;
  for (std::int64_t done = 0; done < bytes;) {
    const std::int64_t within = (start + done) % pinned_page_bytes;
    const std::int64_t count = std::min(bytes - done, pinned_page_bytes - within);
    use(pages_[(start + done) / pinned_page_bytes].narrow(0, within, count), done);
    done += count;
  }
}

// The memory belongs to the stream that computes. So the carrier
// waits for the work that may still be using it, and that stream waits for the carrier before it reads the
// memory or gives it away.
class Offloader::Upload final : public Arrival {
 public:
  Upload(const Offloader& owner, std::size_t index)
      : Arrival(index),
        bytes_(at::empty({owner.blocks()[block].bytes}, at::dtype(at::kByte).device(owner.device()))),
        user_(c10::impl::VirtualGuardImpl(owner.device().type()).getStream(owner.device())),
        arrival_(owner.device().type()) {
    c10::Event vacated(owner.device().type());
    vacated.record(user_);
    vacated.block(owner.carrier_);
    const c10::StreamGuard on_carrier(owner.carrier_);
    owner.for_each_piece(block, 0, bytes_.numel(), [&](const at::Tensor& piece, std::int64_t done) {
      bytes_.narrow(0, done, piece.numel()).copy_(piece, /*non_blocking=*/true);
    });
    arrival_.record(owner.carrier_);
  }
  ~Upload() override {
    try {
      bytes();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device fails its next call
    }
  }

  const at::Tensor& bytes() override {
    if (!std::exchange(awaited_, true)) arrival_.block(user_);
    return bytes_;
  }

 private:
  at::Tensor bytes_;
  c10::Stream user_;
  c10::Event arrival_;
  bool awaited_ = false;
};

Offloader::Offloader(at::Device device)
    : BlockFeed(device), carrier_(c10::impl::VirtualGuardImpl(device.type()).getNewStream(device)) {}

Store Offloader::add(std::string_view block, const at::Tensor& tensor) {
  const std::int64_t end = starts_.empty() ? 0 : starts_.back() + blocks().back().bytes;
  const at::Tensor bytes = tensor.view(-1).view(at::kByte);
  const std::int64_t offset = append(block, bytes.numel());
  starts_.resize(blocks().size(), end);
  while (std::ssize(pages_) * pinned_page_bytes < starts_.back() + blocks().back().bytes) {
    const at::Tensor page = at::empty({pinned_page_bytes}, at::kByte);
    const bool pins = std::ssize(pages_) < cuda_support().pinning_budget / pinned_page_bytes;
    pages_.push_back(pins ? pinned_like(page) : page);
  }
  for_each_piece(starts_.size() - 1, offset, bytes.numel(), [&](const at::Tensor& piece, std::int64_t done) {
    piece.copy_(bytes.narrow(0, done, piece.numel()));
  });
  return store_at(offset, tensor, /*offloaded=*/true);
}

std::unique_ptr<BlockFeed::Arrival> Offloader::bring(std::size_t block) {
  return std::make_unique<Upload>(*this, block);
}

}  // namespace halftune
