#include "tasks/images/image_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "data/images/control.h"
#include "device/device.h"
#include "device/transfer.h"
#include "run/output_folder.h"
#include "tasks/images/controlnet_job.h"
#include "tasks/images/preview_controls.h"
#include "tasks/images/render.h"
#include "tasks/images/result_export.h"
#include "tasks/trial.h"

namespace halftune {

namespace {

// Training lowers the loss on its own images. Even a poor adapter does not raise it this much.
constexpr double most_loss_growth = 3;
constexpr std::size_t images_to_try = 2;
// As shares of the loss of predicting zeros, which is about what a collapsed model gets.
constexpr double loss_of_a_working_model = 0.75;
constexpr double loss_of_a_collapsed_model = 0.95;

bool can_share_a_batch(const NoisedExample& one, const NoisedExample& other) {
  return one.problem.noisy.sizes() == other.problem.noisy.sizes() &&
         piece_count(one.tokens) == piece_count(other.tokens);
}

}  // namespace

ImageTask::ImageTask(const ImageJob& job, const RunPlan& plan, Adapter adapter, ExportRecipe recipe)
    : job_(job),
      recomputed_(plan.memory.recomputed),
      loader_{job.model, plan.precision, plan.device, adapter.tuned_components(), plan.memory.offloaded},
      objective_({job.model.prediction, job.model.zero_terminal_snr}, job.settings.train),
      inputs_(loader_, job.guard, plan.threads),
      maker_(job, objective_, inputs_),
      adapter_(std::move(adapter)),
      recipe_(std::move(recipe)),
      trains_text_(trains_text_encoder(adapter_.tensors())),
      preview_plan_(plan.memory.preview) {}

// One encoder at a time, and the UNet last, keeps the peak at that of the largest.
void ImageTask::prepare(Channel& channel) {
  maker_.cache_images(channel);
  inputs_.unload();

  const PreviewSettings& preview = job_.settings.preview;
  if (job_.takes_controls())
    preview_controls_ = preview_controls(job_, render_request(preview, job_.examples.resolution()).size);
  if (!encodes_text_live()) {
    maker_.cache_captions(channel);
    std::vector<std::string> texts = job_.preview_prompts();
    texts.push_back(preview.negative_prompt);
    for (const std::string& text : texts)
      frozen_preview_conditions_[text] = inputs_.text(job_.tokenizer.encode(text), channel);
    inputs_.unload();
  }
  inputs_.cache().trim(static_cast<std::int64_t>(job_.settings.cache.limit_gib * 0x1p30), channel);

  channel.report(ProgressEvent{"loading the model", 0, 1});
  reload(loader_.precision);
}

void ImageTask::reload(const PrecisionPlan& precision) {
  loader_.precision = precision;
  // Two copies may not fit.
  text_encoders_.clear();
  unet_.reset();
  if (encodes_text_live()) text_encoders_ = loader_.text_encoders();
  unet_ = loader_.unet();
  if (job_.takes_controls()) {
    controlnet_.emplace(Weights("controlnet", fetch_shapes(), precision, loader_.device),
                        tuned_controlnet_config(adapter_.tuned(), job_.model));
  }
  verify_files();
}

void ImageTask::use_memory_plan(const MemoryPlan& memory) {
  recomputed_ = memory.recomputed;
  if (std::exchange(loader_.offloaded, memory.offloaded) != memory.offloaded) reload(loader_.precision);
}

// One is loaded whenever a cache entry has gone.
void ImageTask::unload_idle_encoders() {
  if (!maker_.crops_vary()) inputs_.unload();
}

NamedTensors ImageTask::frozen_tensors() const {
  NamedTensors tensors = unet_->tensors();
  for (const ClipTextEncoder& encoder : text_encoders_) {
    tensors.insert(encoder.tensors().begin(), encoder.tensors().end());
  }
  std::erase_if(tensors, [&](const auto& entry) {
    return adapter_.tuned().contains(entry.first) || is_unread(job_.model, entry.first);
  });
  return tensors;
}

NamedStores ImageTask::stores() const {
  NamedStores packed = unet_->stores();
  for (const ClipTextEncoder& encoder : text_encoders_)
    packed.insert(encoder.stores().begin(), encoder.stores().end());
  return packed;
}

// The batches of regularization images follow the others, so prior preservation takes no more memory.
std::int64_t ImageTask::part_count(std::int64_t step) const {
  return std::ssize(job_.examples.batches().step(step)) * (job_.examples.priors().empty() ? 1 : 2);
}

DenoisingLoss ImageTask::denoise(std::span<const NoisedExample> examples, const Pass& pass,
                                 Channel& channel) {
  std::vector<UNetCondition> conditions;
  std::vector<TokenIds> captions;
  std::vector<Denoising> problems;
  std::vector<at::Tensor> noisy;
  std::vector<at::Tensor> controls;
  std::vector<double> timesteps;
  for (const NoisedExample& example : examples) {
    conditions.push_back(text_encoders_.empty() ? inputs_.text(example.tokens, channel) : UNetCondition());
    conditions.back().size_ids = example.size_ids;
    captions.push_back(example.tokens);
    problems.push_back(example.problem);
    noisy.push_back(example.problem.noisy);
    if (example.control.defined() && pass.adapter != nullptr) controls.push_back(example.control);
    timesteps.push_back(static_cast<double>(example.problem.timestep));
  }
  unload_idle_encoders();
  if (!text_encoders_.empty()) {
    conditions.push_back(
        encode_texts(job_.model, text_encoders_, captions, trains_text_ ? pass : Pass{.watch = pass.watch}));
  }
  const auto on_device = [&](const at::Tensor& tensor) {
    return uploaded(tensor.to(at::kFloat), loader_.device);
  };
  const UNetCondition condition = batch_conditions(conditions, loader_.device);
  return objective_.loss(
      steered_prediction(*unet_, steering(controls.empty() ? at::Tensor() : at::cat(controls)),
                         on_device(at::cat(noisy)), on_device(at::tensor(timesteps)), condition, pass),
      problems);
}

PartLoss ImageTask::loss(const PartRequest& request, Channel& channel) {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<MicroBatch> parts = job_.examples.batches().step(request.step);
  double step_size = 0;
  for (const MicroBatch& batch : parts) step_size += static_cast<double>(batch.size());

  PartLoss loss;
  std::vector<NoisedExample> examples;
  const bool prior = request.part >= std::ssize(parts);
  for (const Draw& draw : parts.at(request.part % parts.size())) {
    const NoisedExample& example =
        examples.emplace_back(prior ? maker_.drawn_prior(draw, channel) : maker_.drawn(draw, channel));
    loss.examples.push_back({example.source, static_cast<double>(example.problem.timestep)});
  }
  loss.input_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  Pass pass = request.pass(adapter_, recomputed_);
  std::vector<at::Tensor> weighted;
  std::vector<at::Tensor> errors;
  // Dropped tags and stand-ins can part what the plan put together.
  for (auto first = examples.begin(); first != examples.end();) {
    const auto end = std::find_if_not(first, examples.end(),
                                      [&](const auto& next) { return can_share_a_batch(*first, next); });
    const std::span<const NoisedExample> batch(std::exchange(first, end), end);
    std::vector<std::uint64_t> seeds(batch.size());
    std::ranges::transform(batch, seeds.begin(), &NoisedExample::dropout_seed);
    pass.dropout = Dropout(job_.settings.adapter.dropout, seeds, loader_.device);
    const DenoisingLoss one = denoise(batch, pass, channel);
    weighted.push_back(one.weighted);
    errors.push_back(one.errors);
  }
  loss.share = at::cat(weighted).sum() / step_size;
  if (prior) loss.share = loss.share * job_.settings.train.prior_weight;
  loss.errors = at::cat(errors);
  return loss;
}

// On a CPU, the reading would only take a core from the step.
void ImageTask::expect(const PartRequest& request) {
  if (loader_.device.is_cpu() || request.part >= part_count(request.step)) return;
  const std::vector<MicroBatch> parts = job_.examples.batches().step(request.step);
  maker_.read_ahead(parts[request.part % parts.size()], /*prior=*/request.part >= std::ssize(parts));
}

ImageTask::Judge ImageTask::model_with(const Adapter* adapter, Channel& channel) {
  return [this, adapter, &channel](const NoisedExample& example) {
    return denoise({&example, 1}, {.adapter = adapter}, channel);
  };
}

double ImageTask::fixed_loss(std::span<const CaptionedImage> images, std::int64_t looks, const Judge& judge,
                             Channel& channel) {
  const c10::NoGradGuard no_grad;
  const std::int64_t count = std::ssize(images) * looks;
  double sum = 0;
  for (std::int64_t done = 0; done < count; ++done) {
    const NoisedExample example = maker_.fixed(images[done / looks], done % looks, looks, channel);
    sum += judge(example).errors.item<double>();
    channel.report(ProgressEvent{"measuring the loss", done + 1, count});
  }
  verify_files();
  return sum / static_cast<double>(count);
}

std::optional<Validation> ImageTask::validate(const NamedTensors& values, Channel& channel) {
  if (job_.examples.held_out().empty()) return std::nullopt;
  const Adapter adapter = adapter_.with_values(values);
  const auto unless_stopping = [&, model = model_with(&adapter, channel)](const NoisedExample& example) {
    channel.throw_if_stopping();
    return model(example);
  };
  return Validation{
      fixed_loss(job_.examples.held_out(), job_.settings.validation.timesteps, unless_stopping, channel)};
}

void ImageTask::verify_result(const NamedTensors& values, Channel& channel) {
  const Adapter adapter = adapter_.with_values(values);
  // The gradients' memory makes room for the base weights of a tuned model, which the trial reads.
  release_spare_memory(loader_.device);
  job_.require_changed(adapter);
  try_out(job_.settings.task, channel, [&] {
    const auto zeros = [&](const NoisedExample& example) {
      return objective_.loss(at::zeros_like(example.problem.target), {example.problem});
    };
    std::vector<CaptionedImage> images;
    for (const CaptionedImage& image : job_.examples.images()) {
      // A black mask hides everything.
      if (fixed_loss({&image, 1}, 1, zeros, channel) > 0) images.push_back(image);
      if (images.size() == images_to_try) break;
    }
    const double blind = fixed_loss(images, 2, zeros, channel);
    const double plain = fixed_loss(images, 2, model_with(nullptr, channel), channel);
    const double tuned = fixed_loss(images, 2, model_with(&adapter, channel), channel);
    const bool collapsed =
        plain < loss_of_a_working_model * blind && tuned > loss_of_a_collapsed_model * blind;
    return Trial{plain, tuned, tuned <= most_loss_growth * plain && !collapsed};
  });
}

UNetCondition ImageTask::preview_condition(const std::string& text, const Pass& pass) const {
  if (text_encoders_.empty()) return frozen_preview_conditions_.at(text);
  const c10::NoGradGuard no_grad;
  return encode_texts(job_.model, text_encoders_, {job_.tokenizer.encode(text)}, pass);
}

void ImageTask::preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
                        Channel& channel) const {
  const Settings& settings = job_.settings;
  const Adapter adapter = adapter_.with_values(values);
  const Pass pass{.adapter = &adapter};
  RenderRequest request = render_request(settings.preview, job_.examples.resolution());
  request.negative = preview_condition(settings.preview.negative_prompt, pass);
  const std::vector<std::string> prompts = job_.preview_prompts();
  for (std::size_t index = 0; index < prompts.size(); ++index, ++request.seed) {
    request.prompt = preview_condition(prompts[index], pass);
    if (controlnet_) request.steering = steering(pixels_of(preview_controls_[index]) / 255);
    const at::Tensor latents = render_latents(loader_, *unet_, pass, request, preview_plan_, channel);
    // The decoder is not in the way while the UNet runs.
    const Image image = decode_image(loader_, loader_.vae_decoder(), latents, preview_plan_);
    verify_files();
    const fs::path path = folder.write(folder.files().preview(step, index), [&](const fs::path& file) {
      save_png(controlnet_ ? beside_control(preview_controls_[index], image) : image, file);
    });
    channel.report(PreviewEvent{step, path, prompts[index]});
  }
}

void ImageTask::export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const {
  export_diffusion_result(
      job_.settings.task, values, recipe_, [this] { return job_.model; }, job_.settings.output, step, path);
}

}  // namespace halftune
