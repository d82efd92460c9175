#include "tasks/diffusion/lora_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/seeds.h"
#include "nn/noise.h"
#include "run/output_folder.h"
#include "tasks/diffusion/render.h"
#include "text/clip_tokenizer.h"

namespace halftune {

LoraTask::LoraTask(const LoraJob& job, const RunPlan& plan, Adapter adapter, ExportRecipe recipe)
    : job_(job),
      recompute_(plan.recompute),
      loader_{job.model, plan.precision, plan.device},
      schedule_(job.model.prediction, job.model.zero_terminal_snr),
      inputs_(loader_, plan.threads),
      adapter_(std::move(adapter)),
      recipe_(std::move(recipe)) {}

bool LoraTask::trains_text() const {
  return adapter_.adapts(text_encoder_name(0)) || adapter_.adapts(text_encoder_name(1));
}

std::vector<std::string> LoraTask::preview_prompts() const {
  const auto& prompts = job_.settings.preview.prompts;
  return prompts.empty() ? std::vector{job_.examples.pictures().front().caption} : prompts;
}

// One encoder at a time, and the UNet last, keeps the peak at that of the largest.
void LoraTask::prepare(Channel& channel) {
  const auto encode_each = [&](const char* activity, const auto& encode) {
    const auto& pictures = job_.examples.pictures();
    for (std::int64_t done = 0; const CaptionedPicture& picture : pictures) {
      channel.throw_if_stopping();
      encode(picture);
      channel.report(ProgressEvent{activity, ++done, std::ssize(pictures)});
    }
  };
  encode_each("encoding pictures", [&](const auto& picture) { inputs_.latents(picture, channel); });
  inputs_.unload();

  const ClipTokenizer tokenizer;
  for (const std::string& prompt : preview_prompts()) preview_tokens_[prompt] = tokenizer.encode(prompt);
  const std::string& negative = job_.settings.preview.negative_prompt;
  preview_tokens_[negative] = tokenizer.encode(negative);
  if (trains_text()) {
    text_encoders_ = loader_.text_encoders();
  } else {
    encode_each("encoding captions", [&](const auto& picture) { inputs_.text(picture.tokens, channel); });
    for (const auto& [text, tokens] : preview_tokens_) {
      frozen_preview_conditions_[text] = inputs_.text(tokens, channel);
    }
    inputs_.unload();
  }
  inputs_.cache().trim(static_cast<std::int64_t>(job_.settings.cache.limit_gib * 0x1p30), channel);

  channel.report(ProgressEvent{"loading the model", 0, 1});
  unet_ = loader_.unet();
}

NamedTensors LoraTask::frozen_tensors() const {
  NamedTensors tensors = unet_->tensors();
  for (const ClipTextEncoder& encoder : text_encoders_) {
    tensors.insert(encoder.tensors().begin(), encoder.tensors().end());
  }
  return tensors;
}

std::int64_t LoraTask::part_count(std::int64_t step) const {
  return std::ssize(job_.examples.batches().step(step));
}

NoisedExample LoraTask::example(const Draw& draw, Channel& channel) {
  const auto seed = [&](Purpose purpose) {
    return derive_seed(job_.settings.train.seed, purpose, draw.position);
  };
  const CaptionedPicture& picture = job_.examples.of(draw);
  const auto [mean, variance] = inputs_.latents(picture, channel);
  return {
      .picture = picture,
      .latents = mean + variance.sqrt() * normal_noise(mean.sizes(), seed(Purpose::latent)),
      .noise = normal_noise(mean.sizes(), seed(Purpose::noise)),
      .timestep = static_cast<std::int64_t>(Random(seed(Purpose::timestep)).below(NoiseSchedule::length))};
}

UNetCondition LoraTask::training_condition(const std::vector<NoisedExample>& examples, const Pass& pass,
                                           Channel& channel) {
  std::vector<UNetCondition> parts;
  std::vector<TokenIds> captions;
  for (const NoisedExample& example : examples) {
    const CaptionedPicture& picture = example.picture;
    parts.push_back(text_encoders_.empty() ? inputs_.text(picture.tokens, channel) : UNetCondition());
    parts.back().size_ids =
        size_ids(picture.size, central_crop(picture.size, picture.bucket), picture.bucket);
    captions.push_back(picture.tokens);
  }
  if (!text_encoders_.empty()) parts.push_back(encode_texts(job_.model, text_encoders_, captions, pass));
  return batch_conditions(parts, loader_.device);
}

PartLoss LoraTask::loss(std::int64_t step, std::int64_t part, Channel& channel) {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<MicroBatch> parts = job_.examples.batches().step(step);
  double step_size = 0;
  for (const MicroBatch& batch : parts) step_size += static_cast<double>(batch.size());

  std::vector<NoisedExample> examples;
  std::vector<at::Tensor> noisy;
  std::vector<at::Tensor> targets;
  std::vector<double> timesteps;
  std::vector<double> shares;
  for (const Draw& draw : parts.at(part)) {
    const NoisedExample& one = examples.emplace_back(example(draw, channel));
    noisy.push_back(schedule_.noisy(one.latents, one.noise, one.timestep));
    targets.push_back(schedule_.target(one.latents, one.noise, one.timestep));
    timesteps.push_back(static_cast<double>(one.timestep));
    shares.push_back(schedule_.loss_weight(one.timestep, job_.settings.train.min_snr_gamma) / step_size);
  }
  const std::chrono::duration<double> input_time = std::chrono::steady_clock::now() - start;
  const Pass pass{.adapter = &adapter_, .recompute = recompute_};
  const UNetCondition condition = training_condition(examples, pass, channel);
  inputs_.unload();  // in case a cache entry had gone and was encoded again

  const auto on_device = [&](const at::Tensor& tensor) { return tensor.to(loader_.device, at::kFloat); };
  const at::Tensor prediction =
      (*unet_)(on_device(at::cat(noisy)), on_device(at::tensor(timesteps)), condition, pass);
  const at::Tensor errors = (prediction - on_device(at::cat(targets))).square().mean({1, 2, 3});
  return {(errors * on_device(at::tensor(shares))).sum(), timesteps, errors.detach(), input_time.count()};
}

UNetCondition LoraTask::preview_condition(const std::string& text) const {
  if (text_encoders_.empty()) return frozen_preview_conditions_.at(text);
  const c10::NoGradGuard no_grad;
  return encode_texts(job_.model, text_encoders_, {preview_tokens_.at(text)}, {.adapter = &adapter_});
}

void LoraTask::preview(std::int64_t step, Channel& channel) const {
  const Settings& settings = job_.settings;
  const VaeDecoder decoder = loader_.vae_decoder();
  RenderRequest request = render_request(settings.preview, job_.examples.resolution());
  request.negative = preview_condition(settings.preview.negative_prompt);
  for (std::size_t index = 0; const std::string& prompt : preview_prompts()) {
    request.prompt = preview_condition(prompt);
    const at::Tensor latents = render_latents(loader_, *unet_, {.adapter = &adapter_}, request, channel);
    const fs::path path = OutputFolder{settings.output.dir, settings.output.name}.preview(step, index++);
    save_png(decode_picture(loader_, decoder, latents), path);
    channel.report(PreviewEvent{step, path, prompt});
    ++request.seed;
  }
}

void LoraTask::export_to(const fs::path& path, std::int64_t step) const {
  export_lora(adapter_.modules(), recipe_, job_.settings.output, step, path);
}

}  // namespace halftune
