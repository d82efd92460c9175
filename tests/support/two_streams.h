#pragma once

#include <ATen/ATen.h>

#include "nn/block.h"
#include "nn/layers.h"
#include "nn/noise.h"

namespace halftune {

// Blocks of two streams. The first also makes a tensor that the others read and hand on, and that none of the
// model's results is.
class TwoStreams {
 public:
  TwoStreams(Quantisation quantisation, at::Device device, const BlockSet& offloaded = {})
      : weights("net", fetch_on_host(), PrecisionPlan::uniform({"net"}, Precision::fp32, "", quantisation),
                device, offloaded),
        device_(device) {
    for (std::size_t index = 0; index < 4; ++index) blocks_.emplace_back(weights.block("duets", index));
  }

  // The outputs, and the gradients of the inputs, after so many of the blocks.
  Tensors results(const BlockSet& recomputed, std::size_t depth = 4) const {
    const Tensors inputs = {input(1), input(2)};
    const Tensors streams = forward(inputs, recomputed, depth);
    (streams[0].square().sum() + streams[1].sin().sum()).backward();
    return {streams[0].detach().cpu(), streams[1].detach().cpu(), inputs[0].grad().cpu(),
            inputs[1].grad().cpu()};
  }

  Tensors forward(Tensors streams, const BlockSet& recomputed, std::size_t depth) const {
    for (std::size_t index = 0; index < depth; ++index)
      streams = blocks_[index](streams, 0.5, Pass{.recompute = recomputed});
    return streams;
  }

  at::Tensor input(std::uint64_t seed) const {
    return normal_noise({3, width}, seed).to(device_).set_requires_grad(true);
  }

  Weights weights;

 private:
  static constexpr std::int64_t width = 64;

  struct Duet {
    explicit Duet(const Weights& own)
        : image(own / "image", width, width), text(own / "text", width, width) {}
    Tensors operator()(const Tensors& streams, double gain, const Pass& pass) const {
      const at::Tensor shared = streams.size() > 2 ? streams[2] : text(streams[0], pass);
      return {streams[0] + gain * image(streams[1] * shared, pass).tanh(),
              text(streams[1] + streams[0], pass), shared};
    }
    Linear image, text;
  };

  static Weights::Fetch fetch_on_host() {
    return [draw = fetch_random(1)](const std::string& name, const Shape& shape, at::TensorOptions options) {
      return draw(name, shape, options.device(at::kCPU)).to(options.device());
    };
  }

  at::Device device_;
  std::vector<Block<Duet>> blocks_;
};

}  // namespace halftune
