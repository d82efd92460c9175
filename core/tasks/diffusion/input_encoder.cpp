#include "tasks/diffusion/input_encoder.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/error.h"
#include "base/hash.h"
#include "data/image.h"
#include "nn/device.h"

namespace halftune {
namespace {

// Raise it when decoding or encoding changes its results.
constexpr std::string_view encoding_version = "1";

at::Tensor pixels_of(Image image) {
  const at::Tensor bytes =
      at::from_blob(image.rgb.data(), {1, image.size.height, image.size.width, 3}, at::kByte);
  return bytes.permute({0, 3, 1, 2}).to(at::kFloat) / 127.5 - 1;
}

bool all_finite(const NamedTensors& tensors) {
  return std::ranges::all_of(tensors, [](const NamedTensors::value_type& entry) {
    return entry.second.isfinite().all().item<bool>();
  });
}

}  // namespace

InputEncoder::InputEncoder(ModelLoader loader, std::int64_t threads)
    : loader_(std::move(loader)), threads_(threads), cache_(cache_folder() / "encoded") {}

std::string InputEncoder::identity(const std::string& component, const TensorTable& tensors,
                                   const std::string& config) const {
  Hasher hasher;
  hasher.add(encoding_version).add(fingerprint(tensors)).add(config);
  hasher.add(loader_.device.is_cpu() ? concat("cpu ", threads_) : "cuda");
  for (const auto& [module, rule] : loader_.precision.rules) {
    if (is_within(module, component)) hasher.add(module).add(name_of(rule.storage));
  }
  return hasher.hex();
}

LatentMoments InputEncoder::latents(const CaptionedPicture& picture, Channel& channel) {
  const auto& vae = loader_.model.vae;
  if (vae_identity_.empty()) {
    vae_identity_ =
        identity("vae", vae.tensors, concat(vae.config.groups, " ", std::hexfloat, vae.config.latent_scale));
  }
  const Crop crop = central_crop(picture.size, picture.bucket);
  const std::string framing =
      join(std::array{picture.bucket.width, picture.bucket.height, crop.left, crop.top}, " ");
  const auto encode = [&] {
    const c10::NoGradGuard no_grad;
    if (!vae_) vae_ = loader_.vae_encoder();
    const LatentMoments moments =
        (*vae_)(pixels_of(load_picture(picture.path, picture.bucket)).to(loader_.device));
    NamedTensors entry = {{"mean", moments.mean}, {"variance", moments.variance}};
    if (!all_finite(entry)) {
      throw InputError(
          "The VAE gave NaN or infinite values; the pictures are not at fault. Remove any fp16 entry ",
          "for it from precision.overrides, or set model.vae to another VAE.");
    }
    return entry;
  };
  const NamedTensors entry =
      cache_.get(Hasher().add(vae_identity_).add(picture.content_hash).add(framing).hex(), encode, channel);
  return {entry.at("mean"), entry.at("variance")};
}

UNetCondition InputEncoder::text(const TokenIds& tokens, Channel& channel) {
  if (text_identity_.empty()) {
    for (std::size_t index = 0; const auto& stored : loader_.model.text_encoders) {
      const ClipConfig& config = stored.config;
      text_identity_ += identity(text_encoder_name(index++), stored.tensors,
                                 concat(name_of(loader_.model.family), " ", config.heads, " ", config.blocks,
                                        " ", name_of(config.activation)));
    }
  }
  const auto encode = [&] {
    const c10::NoGradGuard no_grad;
    if (text_encoders_.empty()) text_encoders_ = loader_.text_encoders();
    const UNetCondition condition = encode_texts(loader_.model, text_encoders_, {tokens}, {});
    NamedTensors entry = {{"context", condition.context}};
    if (condition.pooled.defined()) entry["pooled"] = condition.pooled;
    if (!all_finite(entry)) {
      throw InputError(
          "A text encoder gave NaN or infinite values. Set it to \"fp32\" in precision.overrides; ",
          "if that does not help, the model file is damaged.");
    }
    return entry;
  };
  NamedTensors entry = cache_.get(Hasher().add(text_identity_).add(join(tokens, " ")).hex(), encode, channel);
  return {.context = entry.at("context"), .pooled = entry["pooled"]};
}

void InputEncoder::unload() {
  if (!vae_ && text_encoders_.empty()) return;
  vae_.reset();
  text_encoders_.clear();
  // Weights that were used in place are still resident in the file's mapping.
  evict(loader_.model.vae.tensors);
  for (const auto& stored : loader_.model.text_encoders) evict(stored.tensors);
  release_spare_memory(loader_.device);
}

}  // namespace halftune
