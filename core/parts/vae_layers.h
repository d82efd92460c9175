#pragma once

#include "formats/model_config.h"
#include "nn/weights.h"

// Every VAE is a chain of the same few layers. The kinds differ in their norms, and in their layers' names.
namespace halftune {

// From one [batch, channels, height, width] map to the next.
using VaeLayer = std::function<at::Tensor(const at::Tensor&)>;

// It keeps only its input and the latest map alive.
VaeLayer chained(std::vector<VaeLayer> layers);
VaeLayer with_shortcut(VaeLayer body, VaeLayer shortcut);

// Gives what the layer gives, from a band of rows at a time. The layer's result must have `growth` times the
// rows, and depend on no row that is more than `reach` away.
VaeLayer in_bands(VaeLayer layer, std::int64_t reach, std::int64_t growth);

struct VaeLayers {
  const VaeConfig& config;

  VaeLayer convolution(const Weights& weights, std::int64_t inputs, std::int64_t outputs) const;
  VaeLayer resnet(const Weights& weights, std::int64_t inputs, std::int64_t outputs) const;
  VaeLayer middle(const Weights& weights, std::int64_t channels) const;
  // The norm and convolution that end the encoder or decoder whose weights these are.
  std::vector<VaeLayer> head(const Weights& half, std::int64_t inputs, std::int64_t outputs) const;
  std::vector<VaeLayer> downsampler(const Weights& weights, std::int64_t channels) const;
  std::vector<VaeLayer> upsampler(const Weights& weights, std::int64_t inputs, std::int64_t outputs) const;
};

VaeLayer pointwise_convolution(const Weights& weights, std::int64_t inputs, std::int64_t outputs);

// Shortcuts without weights, which trade channels for sides of that factor. A video's would also trade so
// many frames, of which an image is the last.
VaeLayer averaging_shortcut(std::int64_t outputs, std::int64_t factor, std::int64_t frames);
VaeLayer repeating_shortcut(std::int64_t outputs, std::int64_t frames);

}  // namespace halftune
