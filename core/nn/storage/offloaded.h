#pragma once

#include <c10/core/Stream.h>

#include "nn/storage/block_feed.h"

namespace halftune {

// Keeps copies of the blocks in host memory. They travel to an accelerator on a stream of their own, and the
// host never waits.
class Offloader final : public BlockFeed {
 public:
  explicit Offloader(at::Device device);

  Store add(std::string_view block, const at::Tensor& tensor) override;

 private:
  class Upload;

  std::unique_ptr<Arrival> bring(std::size_t block) override;
  // Calls use(part of a page, its offset in the range) for a range of a block's bytes on the host.
  template <typename Use>
  void for_each_piece(std::size_t block, std::int64_t offset, std::int64_t bytes, const Use& use) const;

  c10::Stream carrier_;
  std::vector<at::Tensor> pages_;
  std::vector<std::int64_t> starts_;  // of the blocks, counted through the pages
};

}  // namespace halftune
