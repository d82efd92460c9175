#pragma once

#include <c10/core/Stream.h>

#include <memory>

#include "nn/storage/weight_store.h"

namespace halftune {

// Keeps tensors of a model's blocks in host memory, and brings a block's to an accelerator when one is asked
// for. Meanwhile the block that comes next travels on a stream of its own, so at most two are there, and none
// after a pass. The host never waits. One thread uses it at a time.
class Offloader : public std::enable_shared_from_this<Offloader> {
 public:
  explicit Offloader(at::Device device);
  Offloader(const Offloader&) = delete;
  Offloader& operator=(const Offloader&) = delete;
  ~Offloader();

  // Copies a contiguous CPU tensor. Blocks come one after another, best in the order in which they run.
  // Whoever keeps the store's values keeps their whole block on the device.
  Store add(std::string_view block, const at::Tensor& tensor);

  // Around the forward pass of a block. After a failure, the next one is not waited for.
  void enter_block() { in_block_ = true; }
  void leave_block(bool failed);
  // Before leaving. The last block is the first that the backward pass needs, so it stays for as long as the
  // history of its outputs does.
  void keep_if_last(at::TensorList outputs);

 private:
  struct Block {
    std::string path;
    std::int64_t start = 0;  // counted through the pages
    std::int64_t bytes = 0;
    bool has_run = false;
  };
  class Upload;
  struct Stored;

  // Calls use(part of a page, its offset in the range) for a range of the host's bytes.
  template <typename Use>
  void for_each_piece(std::int64_t start, std::int64_t bytes, const Use& use) const;
  at::Tensor on_device(std::size_t block);
  void turn_to(std::size_t block, bool backward);

  at::Device device_;
  c10::Stream carrier_;
  std::vector<at::Tensor> pages_;
  std::vector<Block> blocks_;
  bool in_block_ = false;
  std::unique_ptr<Upload> current_;
  std::unique_ptr<Upload> next_;
};

}  // namespace halftune
