#include "nn/storage/offloader.h"

#include <ATen/ATen.h>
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

c10::Stream current_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

}  // namespace

Offloader::Offloader(at::Device device)
    : device_(device), carrier_(c10::impl::VirtualGuardImpl(device.type()).getNewStream(device)) {}

Offloader::~Offloader() = default;

template <typename Use>
void Offloader::for_each_piece(std::int64_t start, std::int64_t bytes, const Use& use) const {
  for (std::int64_t done = 0; done < bytes;) {
    const std::int64_t within = (start + done) % pinned_page_bytes;
    const std::int64_t count = std::min(bytes - done, pinned_page_bytes - within);
    use(pages_[(start + done) / pinned_page_bytes].narrow(0, within, count), done);
    done += count;
  }
}

Offloader::Place Offloader::add(std::string_view block, const at::Tensor& tensor) {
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
  return {blocks_.size() - 1, offset, tensor.sizes().vec(), tensor.scalar_type()};
}

at::Tensor Offloader::on_device(const Place& place) {
  if (!current_ || current_->block() != place.block) turn_to(place.block);
  const auto bytes =
      c10::multiply_integers(place.shape) * static_cast<std::int64_t>(at::elementSize(place.dtype));
  return current_->bytes().narrow(0, place.offset, bytes).view(place.dtype).view(place.shape);
}

void Offloader::turn_to(std::size_t block) {
  const bool backward = torch::autograd::get_current_graph_task_id() >= 0;
  if (backward) {
    torch::autograd::Engine::get_default_engine().queue_callback(
        [self = shared_from_this()] { self->withdraw(); });
  }
  current_ = std::move(next_);
  if (!current_ || current_->block() != block) {
    current_.reset();
    current_ = std::make_unique<Upload>(*this, block);
  }
  if (backward ? block > 0 : block + 1 < blocks_.size())
    next_ = std::make_unique<Upload>(*this, backward ? block - 1 : block + 1);
}

void Offloader::withdraw() {
  current_.reset();
  next_.reset();
}

// The memory belongs to the stream that computes. So the carrier waits for the work that may still be using
// it, and that stream waits for the carrier before it reads the memory or gives it away.
Offloader::Upload::Upload(const Offloader& owner, std::size_t block)
    : block_(block),
      bytes_(at::empty({owner.blocks_[block].bytes}, at::dtype(at::kByte).device(owner.device_))),
      user_(current_stream(owner.device_)),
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

Offloader::Upload::~Upload() {
  try {
    bytes();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device fails its next call too
  }
}

const at::Tensor& Offloader::Upload::bytes() {
  if (!std::exchange(awaited_, true)) arrival_.block(user_);
  return bytes_;
}

}  // namespace halftune
