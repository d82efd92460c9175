#include "tasks/images/input_encoder.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/error.h"
#include "base/hash.h"
#include "data/images/control.h"
#include "data/images/image_facts.h"
#include "device/cuda_tuning.h"
#include "device/device.h"
#include "device/graphs.h"
#include "device/out_of_memory.h"
#include "device/transfer.h"
#include "nn/tensor_io.h"
#include "tasks/images/render.h"

namespace halftune {
namespace {

// Raise it when decoding or encoding changes its results.
constexpr std::string_view encoding_version = "2";

std::string framed_key(const std::string& subject, Size bucket, const Framing& framing) {
  const Crop& crop = framing.crop;
  const std::string place = join(
      std::array{bucket.width, bucket.height, crop.scaled.width, crop.scaled.height, crop.left, crop.top},
      " ");
  return Hasher().add(subject).add(place).add(concat(framing.flipped)).hex();
}

}  // namespace

// An image, a mask, a control or a reference, fitted to its bucket.
struct PixelSource {
  const char* role;
  const fs::path& path;
  const std::string& hash;
  Size bucket;
  Framing framing;
  std::string edit_key;
  std::function<Image(const PixelSource&)> load;

  std::string key() const { return framed_key(concat(role, " pixels ", hash, edit_key), bucket, framing); }

  // [1, 3, height, width] from 0 to 255. A file that was edited must not be cached under its earlier hash,
  // and one that is lost is missed at the same step whether or not it was read ahead.
  at::Tensor pixels(const ReadAhead& ahead = {}) const {
    try {
      if (!path.empty() && image_facts(path).content_hash != hash)
        throw InputError(path.string(), ": has changed during the run.");
      if (const NamedTensors early = ahead.find(key()); !early.empty()) return early.at(role);
      const at::Tensor upright = pixels_of(load(*this));
      return framing.flipped ? upright.flip(3) : upright;
    } catch (const InputError& error) {
      throw LostImage(error.what());
    }
  }

  ReadAhead::Reads::value_type reading() const {
    return {key(), [*this] { return NamedTensors{{role, pixels()}}; }};
  }
};

namespace {

PixelSource plain_source(const fs::path& path, const std::string& hash, const Cutout& cutout, Size bucket,
                         const Framing& framing) {
  const auto load = [cutout](const PixelSource& own) {
    return load_image(own.path, own.bucket, own.framing.crop, cutout);
  };
  return {"image", path, hash, bucket, framing, cutout.key(), load};
}

PixelSource image_source(const ExampleImage& image, const Framing& framing) {
  return plain_source(image.path, image.content_hash, image.edit.cutout, image.bucket, framing);
}

std::optional<PixelSource> reference_source(const ExampleImage& image, const Framing& framing,
                                            const StoredImageModel& model) {
  const std::optional<ReferenceFit> fit = image.reference_fit(image.bucket, model.family().side_multiple);
  if (!fit) return std::nullopt;
  const Framing own = fit->crop ? Framing{*fit->crop, framing.flipped} : framing;
  return plain_source(image.control, image.control_hash, image.control_cutout, fit->size, own);
}

// Its path is empty for a mask that is only painted.
PixelSource mask_source(const ExampleImage& image, bool from_opacity, const Framing& framing) {
  const bool by_opacity = from_opacity && image.mask.empty();
  const auto load = [by_opacity, &image](const PixelSource& own) {
    return load_edited_mask(own.path, by_opacity ? MaskChannel::opacity : MaskChannel::brightness, own.bucket,
                            own.framing.crop, image.edit);
  };
  if (by_opacity)
    return {"opacity", image.path, image.content_hash, image.bucket, framing, image.edit.key(), load};
  return {"mask", image.mask, image.mask_hash, image.bucket, framing, image.edit.key(), load};
}

PixelSource control_source(const ExampleImage& image, const ControlNetSettings& canny,
                           const Framing& framing) {
  const auto load = [&image, &canny](const PixelSource& own) {
    return load_control(image, canny, own.bucket, own.framing.crop);
  };
  const Cutout& cutout = image.edit.cutout;
  if (image.control.empty())
    return {"edges", image.path, image.content_hash, image.bucket, framing, cutout.key(), load};
  return {"control", image.control, image.control_hash, image.bucket, framing, cutout.key(), load};
}

bool is_finite_entry(const NamedTensors& tensors) {
  return std::ranges::all_of(tensors,
                             [](const NamedTensors::value_type& entry) { return all_finite(entry.second); });
}

}  // namespace

Image load_control(const DatasetImage& image, const ControlNetSettings& canny, Size size, const Crop& crop) {
  if (!image.control.empty()) return load_image(image.control, size, crop, image.control_cutout);
  return canny_edges(load_image(image.path, size, crop, image.edit.cutout), canny.canny_low,
                     canny.canny_high);
}

std::size_t texts_in_one_pass(const ImageModel& model, at::Device device, std::span<const TokenIds> texts) {
  // A CPU computes for far longer than it reads, and a stop waits for the pass.
  constexpr std::int64_t length_on_a_cpu = 1024;
  std::int64_t room =
      device.is_cpu() ? std::min(model.streamed_text_length, length_on_a_cpu) : model.streamed_text_length;
  std::size_t count = 0;
  for (; count < std::min(texts.size(), most_texts_in_a_pass); ++count) {
    room -= std::max(model.text_length(texts[count]), std::int64_t{1});
    if (room < 0 && count > 0) break;
  }
  return count;
}

InputEncoder::InputEncoder(ModelLoader loader, const ModelGuard& guard, std::int64_t threads)
    : loader_(std::move(loader)), guard_(guard), threads_(threads), cache_(cache_folder() / "encoded") {}

std::string InputEncoder::identity(ComponentKind kind) const {
  std::string hashes;
  for (const ModelComponent& component : components_of(loader_.model, kind)) {
    Hasher hasher;
    hasher.add(encoding_version).add(remembered_fingerprint(*component.tensors)).add(component.options);
    // With a full cache, nothing reads it again.
    evict(*component.tensors);
    hasher.add(loader_.device.is_cpu() ? concat("cpu ", threads_) : "cuda");
    for (const auto& [module, rule] : loader_.precision.rules) {
      if (!is_within(module, component.name)) continue;
      const bool tf32 = rule.storage == Precision::fp32 && uses_tf32(loader_.device);
      hasher.add(module).add(tf32 ? "tf32" : name_of(rule.storage));
    }
    hashes += hasher.hex();
  }
  return hashes;
}

NamedTensors InputEncoder::cached(const std::string& key, const std::function<NamedTensors()>& compute,
                                  Channel& channel) {
  NamedTensors early = ahead_.find(key);
  return early.empty() ? cache_.get(key, compute, channel) : early;
}

void InputEncoder::wherever_it_fits(const Encoding& encode, Channel& channel) {
  if (loader_.device.is_cpu()) return encode(loader_);
  if (!on_cpu_) {
    const std::optional<Shortage> shortage = attempt(loader_.device, [&] { encode(loader_); });
    if (!shortage) return;
    unload();
    // The step then gives up its graphs, which costs less than the CPU does.
    if (Graphs::are_held()) throw OutOfMemory(*shortage, "The graphs leave no room for encoding.");
    on_cpu_ = true;
    if (!std::exchange(told_of_cpu_, true)) {
      channel.warn(
          "Out of GPU memory while encoding an image or a caption. The CPU encodes those that do not fit, "
          "which is slower.");
    }
  }
  ModelLoader host = loader_;
  host.device = at::kCPU;
  encode(host);
}

std::string InputEncoder::latents_key(const PixelSource& source) {
  if (vae_identity_.empty()) vae_identity_ = identity(ComponentKind::vae);
  return framed_key(vae_identity_ + source.hash + source.edit_key, source.bucket, source.framing);
}

LatentMoments InputEncoder::latents(const ExampleImage& image, const Framing& framing, Channel& channel) {
  return moments(image_source(image, framing), channel);
}

at::Tensor InputEncoder::reference(const ExampleImage& image, const Framing& framing, Channel& channel) {
  const std::optional<PixelSource> source = reference_source(image, framing, loader_.model);
  return source ? moments(*source, channel).mean : at::Tensor();
}

at::Tensor InputEncoder::encoded(const PixelSource& source, Channel& channel) {
  const c10::NoGradGuard no_grad;
  const at::Tensor pixels = source.pixels(ahead_);
  at::Tensor both;
  wherever_it_fits(
      [&](const ModelLoader& loader) {
        if (!vae_) vae_ = loader.networks().vae_encoder(loader);
        const auto [mean, variance] = vae_(uploaded(pixels / 127.5 - 1, loader.device));
        both = at::stack({mean, variance}).contiguous();
      },
      channel);
  guard_.verify();
  return both;
}

void InputEncoder::require_finite_latents(const at::Tensor& values) const {
  if (all_finite(values)) return;
  require_finite_weights(loader_.model, "vae");
  throw InputError("The VAE gave NaN or infinite values; the images are not at fault. Remove any fp16 entry ",
                   "for it from precision.overrides, or set model.vae to another VAE.");
}

NamedTensors InputEncoder::latents_entry(const at::Tensor& both) const {
  // It may be pinned memory, which is scarce.
  const at::Tensor own = both.is_cpu() ? both.clone() : both.cpu();
  require_finite_latents(own);
  return {{"mean", own[0]}, {"variance", own[1]}};
}

LatentMoments InputEncoder::moments(const PixelSource& source, Channel& channel) {
  if (source.framing.recurs) {
    const NamedTensors entry =
        cached(latents_key(source), [&] { return latents_entry(encoded(source, channel)); }, channel);
    return {entry.at("mean"), entry.at("variance")};
  }
  // Random crops are encoded all through a run, which one shortage must not slow down for good.
  if (on_cpu_) unload();
  const bool is_first = !vae_;
  const at::Tensor both = encoded(source, channel);
  // Only the first is waited for. A step is skipped if its latents are not finite, and the next tells why.
  crop_sums_.emplace_back(Shape(), at::kFloat, both.device()).request(both.sum());
  for (; !crop_sums_.empty() && (is_first || crop_sums_.front().has_arrived()); crop_sums_.pop_front())
    require_finite_latents(crop_sums_.front().values());
  return {both[0], both[1]};
}

std::vector<PixelSource> InputEncoder::encoded_sources(const ExampleInput& example) const {
  std::vector<PixelSource> sources = {image_source(example.image, example.framing)};
  if (const auto reference = reference_source(example.image, example.framing, loader_.model))
    sources.push_back(*reference);
  return sources;
}

ReadAhead::Reads InputEncoder::reads_for_cache(const ExampleInput& example) {
  ReadAhead::Reads reads;
  for (const PixelSource& source : encoded_sources(example)) {
    if (!cache_.has_file(latents_key(source))) reads.insert(source.reading());
  }
  if (example.image.has_mask() || example.mask_from_opacity) {
    const PixelSource source = mask_source(example.image, example.mask_from_opacity, example.framing);
    if (!cache_.has_file(mask_key(source))) reads.insert(source.reading());
  }
  return reads;
}

// A photograph takes a core longer to decode than a GPU to encode. So several are read at once, and each is
// queued before the last one's latents are waited for. One image is work enough for the GPU.
void InputEncoder::cache_images(const std::vector<ExampleInput>& examples,
                                const std::function<void()>& count_one, Channel& channel) {
  const std::int64_t readers = loader_.device.is_cpu() ? 0 : ReadAhead::most_reads_at_once;
  std::deque<ReadAhead> reading;
  std::unique_ptr<std::pair<std::string, Readback>> under_way;
  const auto store = [&] {
    if (!under_way) return;
    cache_.put(under_way->first, latents_entry(under_way->second.values()), channel);
    under_way.reset();
  };
  for (std::size_t index = 0; index < examples.size(); ++index) {
    const ExampleInput& example = examples[index];
    if (!reading.empty()) {
      ahead_ = std::move(reading.front());
      reading.pop_front();
    }
    while (std::ssize(reading) < readers && index + 1 + reading.size() < examples.size()) {
      const ExampleInput& later = examples[index + 1 + reading.size()];
      reading.emplace_back().start(reads_for_cache(later));
    }
    channel.throw_if_stopping();
    for (const PixelSource& source : encoded_sources(example)) {
      const std::string key = latents_key(source);
      if ((under_way && under_way->first == key) || !cache_.find(key).empty()) continue;
      const at::Tensor both = encoded(source, channel);
      Readback latents(both.sizes(), both.scalar_type(), both.device());
      latents.request(both);
      store();
      under_way = std::make_unique<std::pair<std::string, Readback>>(key, std::move(latents));
      if (both.is_cpu()) store();
    }
    mask(example.image, example.mask_from_opacity, example.framing, channel);
    count_one();
  }
  store();
  ahead_ = {};
}

std::string InputEncoder::mask_key(const PixelSource& source) const {
  const std::string subject =
      concat("mask ", encoding_version, " ", loader_.networks().pixels_per_latent, " ",
             source.role == std::string_view("mask"), " ", source.hash, source.edit_key);
  return framed_key(subject, source.bucket, source.framing);
}

at::Tensor InputEncoder::mask(const ExampleImage& image, bool from_opacity, const Framing& framing,
                              Channel& channel) {
  if (!image.has_mask() && !from_opacity) return {};
  const PixelSource source = mask_source(image, from_opacity, framing);
  const std::int64_t factor = loader_.networks().pixels_per_latent;
  const auto shrink = [&]() -> NamedTensors {
    const at::Tensor pixels = source.pixels(ahead_);
    const at::Tensor weights = at::avg_pool2d(pixels.narrow(1, 0, 1) / 255, {factor, factor});
    return {{"mask", weights}};
  };
  return (framing.recurs ? cached(mask_key(source), shrink, channel) : on_host(shrink())).at("mask");
}

at::Tensor InputEncoder::control(const ExampleImage& image, const ControlNetSettings& canny,
                                 const Framing& framing) const {
  return control_source(image, canny, framing).pixels(ahead_) / 255;
}

std::string InputEncoder::text_key(const TokenIds& tokens) {
  if (text_identity_.empty()) text_identity_ = identity(ComponentKind::text_encoder);
  return Hasher().add(text_identity_).add(join(tokens, " ")).hex();
}

void InputEncoder::encode_texts(std::span<const TokenIds> texts,
                                const std::function<void(const TokenIds&, const Condition&)>& take,
                                Channel& channel) {
  const c10::NoGradGuard no_grad;
  while (!texts.empty()) {
    std::vector<Condition> conditions;
    const auto encode = [&](const ModelLoader& loader, std::size_t count) {
      if (!text_encoder_) text_encoder_ = loader.networks().encoder_of_each_text(loader);
      std::vector<Condition> own =
          text_encoder_({texts.begin(), texts.begin() + std::ssize(texts.first(count))}, {});
      for (Condition& condition : own) condition = on_host(condition);
      conditions = std::move(own);
    };
    wherever_it_fits(
        [&](const ModelLoader& loader) {
          std::size_t count = texts_in_one_pass(loader.networks(), loader.device, texts);
          while (count > 1 && attempt(loader.device, [&] { encode(loader, count); })) count /= 2;
          if (count == 1) encode(loader, count);
        },
        channel);
    guard_.verify();
    if (!std::ranges::all_of(conditions, is_finite_entry)) {
      require_finite_weights(loader_.model, "text_encoder");
      throw InputError(
          "A text encoder gave NaN or infinite values. Set it to \"fp32\" in precision.overrides; ",
          "if that does not help, the model file is damaged.");
    }
    for (std::size_t index = 0; index < conditions.size(); ++index) take(texts[index], conditions[index]);
    texts = texts.subspan(conditions.size());
  }
}

Condition InputEncoder::text(const TokenIds& tokens, Channel& channel) {
  if (holds(tokens)) return held_.at(tokens);
  const auto encode = [&] {
    Condition result;
    encode_texts(
        {&tokens, 1}, [&](const TokenIds&, const Condition& condition) { result = condition; }, channel);
    return result;
  };
  return cached(text_key(tokens), encode, channel);
}

void InputEncoder::cache_texts(const std::vector<TokenIds>& texts, Channel& channel) {
  std::int64_t done = 0;
  const auto count_one = [&] {
    channel.report(ProgressEvent{"encoding captions", ++done, std::ssize(texts)});
  };
  std::vector<TokenIds> missing;
  for (const TokenIds& tokens : texts) {
    channel.throw_if_stopping();
    cache_.find(text_key(tokens)).empty() ? missing.push_back(tokens) : count_one();
  }
  const auto store = [&](const TokenIds& tokens, const Condition& condition) {
    cache_.put(text_key(tokens), condition, channel);
    count_one();
    channel.throw_if_stopping();
  };
  encode_texts(missing, store, channel);
}

void InputEncoder::hold_texts(const std::vector<TokenIds>& texts, Channel& channel) {
  held_.clear();
  encode_texts(
      texts, [&](const TokenIds& tokens, const Condition& condition) { held_[tokens] = condition; }, channel);
  unload();
}

void InputEncoder::read_ahead(const std::vector<ExampleInput>& examples) {
  ReadAhead::Reads reads;
  const auto entry = [&](const std::string& key) { reads[key] = [this, key] { return cache_.read(key); }; };
  const auto pixels = [&](const PixelSource& source) { reads.insert(source.reading()); };
  for (const ExampleInput& example : examples) {
    const auto& [image, framing, tokens, mask_from_opacity, canny] = example;
    for (const PixelSource& source : encoded_sources(example))
      source.framing.recurs ? entry(latents_key(source)) : pixels(source);
    if (image.has_mask() || mask_from_opacity) {
      const PixelSource source = mask_source(image, mask_from_opacity, framing);
      framing.recurs ? entry(mask_key(source)) : pixels(source);
    }
    if (canny != nullptr) pixels(control_source(image, *canny, framing));
    // Captions that are encoded live never come here.
    if (!text_identity_.empty()) entry(text_key(tokens));
  }
  ahead_.start(std::move(reads));
}

void InputEncoder::unload() {
  on_cpu_ = false;
  if (!vae_ && !text_encoder_) return;
  vae_ = nullptr;
  text_encoder_ = nullptr;
  // Weights that were used in place are still resident in the file's mapping.
  for (const ModelComponent& component : loader_.model.components) {
    if (component.kind != ComponentKind::denoiser) evict(*component.tensors);
  }
  release_spare_memory(loader_.device);
}

}  // namespace halftune
