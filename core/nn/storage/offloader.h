#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <memory>
#include <string>
#include <vector>

namespace halftune {

// Keeps tensors of a model's blocks in host memory, and brings a block's to an accelerator when one is asked
// for. Meanwhile the block that comes next travels on a stream of its own, so at most two are there. The host
// never waits. One thread uses it at a time.
class Offloader : public std::enable_shared_from_this<Offloader> {
 public:
  struct Place {
    std::size_t block = 0;
    std::int64_t offset = 0;  // in the block
    std::vector<std::int64_t> shape;
    at::ScalarType dtype = at::kByte;
  };

  explicit Offloader(at::Device device);
  Offloader(const Offloader&) = delete;
  Offloader& operator=(const Offloader&) = delete;
  ~Offloader();

  // Copies a contiguous CPU tensor. Blocks come one after another, in the order in which they run.
  Place add(std::string_view block, const at::Tensor& tensor);

  // Whoever keeps the result keeps its whole block on the device.
  at::Tensor on_device(const Place& place);

  // Takes every block off the device. The end of a backward pass does so by itself.
  void withdraw();

 private:
  struct Block {
    std::string path;
    std::int64_t start = 0;  // counted through the pages
    std::int64_t bytes = 0;
  };

  // A block on the device, or on its way there.
  class Upload {
   public:
    Upload(const Offloader& owner, std::size_t block);
    Upload(const Upload&) = delete;
    Upload& operator=(const Upload&) = delete;
    ~Upload();

    std::size_t block() const { return block_; }
    // Work that is queued from now on sees them complete.
    const at::Tensor& bytes();

   private:
    std::size_t block_;
    at::Tensor bytes_;
    c10::Stream user_;
    c10::Event arrival_;
    bool awaited_ = false;
  };

  // Calls use(part of a page, its offset in the range) for a range of the host's bytes.
  template <typename Use>
  void for_each_piece(std::int64_t start, std::int64_t bytes, const Use& use) const;
  void turn_to(std::size_t block);

  at::Device device_;
  c10::Stream carrier_;
  std::vector<at::Tensor> pages_;
  std::vector<Block> blocks_;
  std::unique_ptr<Upload> current_;
  std::unique_ptr<Upload> next_;
};

// Lasts for a model's forward pass, and leaves none of its offloaded blocks on the device.
class OffloadScope {
 public:
  explicit OffloadScope(Offloader* offloader) : offloader_(offloader) {}
  OffloadScope(const OffloadScope&) = delete;
  OffloadScope& operator=(const OffloadScope&) = delete;
  ~OffloadScope() {
    if (offloader_ != nullptr) offloader_->withdraw();
  }

 private:
  Offloader* offloader_;
};

}  // namespace halftune
