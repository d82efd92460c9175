#include "families/flow/positions.h"

#include <ATen/ATen.h>

namespace halftune::flow {

at::Tensor to_tokens(const at::Tensor& latents, std::int64_t patch, PatchOrder order) {
  const Grid grid(latents, patch);
  const at::Tensor patches =
      latents.reshape({latents.size(0), latents.size(1), grid.rows, patch, grid.columns, patch});
  return (order == PatchOrder::channels_first ? patches.permute({0, 2, 4, 1, 3, 5})
                                              : patches.permute({0, 2, 4, 3, 5, 1}))
      .reshape({latents.size(0), grid.tokens(), -1})
      .contiguous();
}

at::Tensor to_latents(const at::Tensor& tokens, const at::Tensor& like, std::int64_t patch,
                      PatchOrder order) {
  const Grid grid(like, patch);
  const at::Tensor rows = tokens.to(at::kFloat).unflatten(1, {grid.rows, grid.columns});
  return (order == PatchOrder::channels_first
              ? rows.unflatten(3, {-1, patch, patch}).permute({0, 3, 1, 4, 2, 5})
              : rows.unflatten(3, {patch, patch, -1}).permute({0, 5, 1, 3, 2, 4}))
      .reshape(like.sizes());
}

std::vector<RopeAxis> rope_axes(const TransformerConfig& config) {
  std::vector<RopeAxis> axes;
  for (const std::int64_t width : config.rope_axes) {
    // NTK scaling, under which the slowest pair turns that many times slower.
    const double scale = config.rope_scales.empty() ? 1 : config.rope_scales.at(axes.size());
    const double power =
        static_cast<double>(width) / static_cast<double>(std::max<std::int64_t>(width - 2, 1));
    axes.push_back({width, config.rope_theta * std::pow(scale, power)});
  }
  return axes;
}

Positions& Positions::line(std::int64_t count, const Place& first, const Place& step) {
  const at::Tensor indices = at::arange(count, options_);
  std::vector<at::Tensor> coordinates;
  coordinates.reserve(axes_.size());
  for (std::size_t axis = 0; axis < axes_.size(); ++axis)
    coordinates.push_back(indices * step.at(axis) + first.at(axis));
  places_.push_back(at::stack(coordinates));
  return *this;
}

Positions& Positions::grid(Grid size, const Place& first, double step) {
  line(size.tokens(), first, Place(axes_.size()));
  const at::Tensor places = places_.back().unflatten(1, {size.rows, size.columns});
  places[1].add_(at::arange(size.rows, options_).unsqueeze(1), step);
  places[2].add_(at::arange(size.columns, options_), step);
  return *this;
}

Rotation Positions::rotation(Pairing pairing) const {
  const at::Tensor places = at::cat(places_, 1);
  std::vector<at::Tensor> parts;
  for (const auto& [width, theta] : axes_) {
    const at::Tensor speeds =
        (at::arange(width / 2, options_) * (-2 * std::log(theta) / static_cast<double>(width))).exp();
    parts.push_back(places[std::ssize(parts)].unsqueeze(1) * speeds);
  }
  const at::Tensor angles = at::cat(parts, 1).unsqueeze(1);
  const at::Tensor cosines = angles.cos().to(at::kFloat);
  const at::Tensor sines = angles.sin().to(at::kFloat);
  const std::int64_t side = pairing == Pairing::neighbours ? 3 : 2;
  return {at::stack({cosines, cosines}, side).flatten(2), at::stack({-sines, sines}, side).flatten(2),
          pairing};
}

}  // namespace halftune::flow
