#pragma once

#include "tasks/diffusion/examples.h"
#include "tasks/tensor_cache.h"

namespace halftune {

// Latents and frozen text states, through the disk cache. An encoder is loaded only when an entry is missing.
// Results are on the CPU.
class InputEncoder {
 public:
  InputEncoder(ModelLoader loader, std::int64_t threads);

  LatentMoments latents(const CaptionedPicture& picture, Channel& channel);
  UNetCondition text(const TokenIds& tokens, Channel& channel);

  // Takes the encoders off the device.
  void unload();
  const TensorCache& cache() const { return cache_; }

 private:
  // All that changes an encoder's output bits, apart from its input.
  std::string identity(const std::string& component, const TensorTable& tensors,
                       const std::string& config) const;

  ModelLoader loader_;
  std::int64_t threads_;
  TensorCache cache_;
  std::string vae_identity_;
  std::string text_identity_;
  std::optional<VaeEncoder> vae_;
  TextEncoders text_encoders_;
};

}  // namespace halftune
