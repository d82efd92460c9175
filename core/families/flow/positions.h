#pragma once

#include "families/flow/files/description.h"
#include "nn/ops/heads.h"

// Latents as tokens, and where each token lies.
namespace halftune::flow {

struct Grid {
  std::int64_t rows = 0;
  std::int64_t columns = 0;

  Grid(const at::Tensor& latents, std::int64_t patch)
      : rows(latents.size(2) / patch), columns(latents.size(3) / patch) {}
  std::int64_t tokens() const { return rows * columns; }
};

// Of a token's values.
enum class PatchOrder { channels_first, channels_last };

// [batch, channels, height, width] to [batch, tokens, values], and back to fp32 latents of the other's shape.
at::Tensor to_tokens(const at::Tensor& latents, std::int64_t patch,
                     PatchOrder order = PatchOrder::channels_first);
at::Tensor to_latents(const at::Tensor& tokens, const at::Tensor& like, std::int64_t patch,
                      PatchOrder order = PatchOrder::channels_first);

// Each axis turns its own part of a head.
struct RopeAxis {
  std::int64_t width = 0;
  double theta = 10000;
};
std::vector<RopeAxis> rope_axes(const TransformerConfig& config);

// Tokens are added in order. A place has a coordinate for each axis. All is computed on the device.
class Positions {
 public:
  using Place = std::vector<double>;

  Positions(std::vector<RopeAxis> axes, at::Device device)
      : axes_(std::move(axes)), options_(at::dtype(at::kDouble).device(device)) {}

  Positions& line(std::int64_t count, const Place& first, const Place& step);
  // Rows run along the second axis, and columns along the third.
  Positions& grid(Grid size, const Place& first, double step = 1);

  Rotation rotation(Pairing pairing = Pairing::neighbours) const;

 private:
  std::vector<RopeAxis> axes_;
  at::TensorOptions options_;
  std::vector<at::Tensor> places_;  // each [axes, tokens]
};

}  // namespace halftune::flow
