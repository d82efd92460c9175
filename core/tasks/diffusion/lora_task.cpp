#include "tasks/diffusion/lora_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "run/output_folder.h"
#include "tasks/diffusion/render.h"
#include "text/clip_tokenizer.h"

namespace halftune {

namespace {

// Training lowers the loss on its own pictures. Even a poor adapter does not raise it this much.
constexpr double most_loss_growth = 3;
constexpr std::size_t pictures_to_try = 2;
// As shares of the loss of predicting zeros, which is about what a collapsed model gets.
constexpr double loss_of_a_working_model = 0.75;
constexpr double loss_of_a_collapsed_model = 0.95;

bool can_share_a_batch(const NoisedExample& one, const NoisedExample& other) {
  return one.problem.noisy.sizes() == other.problem.noisy.sizes() &&
         piece_count(one.tokens) == piece_count(other.tokens);
}

}  // namespace

LoraTask::LoraTask(const LoraJob& job, const RunPlan& plan, Adapter adapter, ExportRecipe recipe)
    : job_(job),
      recompute_(plan.recompute),
      loader_{job.model, plan.precision, plan.device},
      objective_({job.model.prediction, job.model.zero_terminal_snr}, job.settings.train),
      inputs_(loader_, job.guard, plan.threads),
      maker_(job, objective_, inputs_),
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
  maker_.cache_pictures(channel);
  inputs_.unload();

  const ClipTokenizer tokenizer;
  for (const std::string& prompt : preview_prompts()) preview_tokens_[prompt] = tokenizer.encode(prompt);
  const std::string& negative = job_.settings.preview.negative_prompt;
  preview_tokens_[negative] = tokenizer.encode(negative);
  if (!encodes_text_live()) {
    maker_.cache_captions(channel);
    for (const auto& [text, tokens] : preview_tokens_) {
      frozen_preview_conditions_[text] = inputs_.text(tokens, channel);
    }
    inputs_.unload();
  }
  inputs_.cache().trim(static_cast<std::int64_t>(job_.settings.cache.limit_gib * 0x1p30), channel);

  channel.report(ProgressEvent{"loading the model", 0, 1});
  reload(loader_.precision);
}

void LoraTask::reload(const PrecisionPlan& precision) {
  loader_.precision = precision;
  // Two copies may not fit.
  text_encoders_.clear();
  unet_.reset();
  if (encodes_text_live()) text_encoders_ = loader_.text_encoders();
  unet_ = loader_.unet();
  verify_files();
}

// One is loaded whenever a cache entry has gone.
void LoraTask::unload_idle_encoders() {
  if (!maker_.crops_vary()) inputs_.unload();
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

DenoisingLoss LoraTask::denoise(std::span<const NoisedExample> examples, const Pass& pass, Channel& channel) {
  std::vector<UNetCondition> conditions;
  std::vector<TokenIds> captions;
  std::vector<Denoising> problems;
  std::vector<at::Tensor> noisy;
  std::vector<double> timesteps;
  for (const NoisedExample& example : examples) {
    conditions.push_back(text_encoders_.empty() ? inputs_.text(example.tokens, channel) : UNetCondition());
    conditions.back().size_ids = example.size_ids;
    captions.push_back(example.tokens);
    problems.push_back(example.problem);
    noisy.push_back(example.problem.noisy);
    timesteps.push_back(static_cast<double>(example.problem.timestep));
  }
  unload_idle_encoders();
  if (!text_encoders_.empty()) {
    conditions.push_back(
        encode_texts(job_.model, text_encoders_, captions, trains_text() ? pass : Pass{.watch = pass.watch}));
  }
  const auto on_device = [&](const at::Tensor& tensor) { return tensor.to(loader_.device, at::kFloat); };
  const UNetCondition condition = batch_conditions(conditions, loader_.device);
  return objective_.loss(
      (*unet_)(on_device(at::cat(noisy)), on_device(at::tensor(timesteps)), condition, pass), problems);
}

PartLoss LoraTask::loss(const PartRequest& request, Channel& channel) {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<MicroBatch> parts = job_.examples.batches().step(request.step);
  double step_size = 0;
  for (const MicroBatch& batch : parts) step_size += static_cast<double>(batch.size());

  PartLoss loss;
  std::vector<NoisedExample> examples;
  for (const Draw& draw : parts.at(request.part)) {
    const NoisedExample& example = examples.emplace_back(maker_.drawn(draw, channel));
    loss.examples.push_back({example.source, static_cast<double>(example.problem.timestep)});
  }
  loss.input_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  // A watched pass is in fp32, and must fit where a half-precision one does.
  Pass pass{.adapter = request.with_adapter ? &adapter_ : nullptr,
            .recompute = recompute_ || request.watch != nullptr,
            .watch = request.watch};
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
  loss.errors = at::cat(errors);
  return loss;
}

LoraTask::Judge LoraTask::model_with(const Adapter* adapter, Channel& channel) {
  return [this, adapter, &channel](const NoisedExample& example) {
    return denoise({&example, 1}, {.adapter = adapter}, channel);
  };
}

double LoraTask::fixed_loss(std::span<const CaptionedPicture> pictures, std::int64_t looks,
                            const Judge& judge, Channel& channel) {
  const c10::NoGradGuard no_grad;
  const std::int64_t count = std::ssize(pictures) * looks;
  double sum = 0;
  for (std::int64_t done = 0; done < count; ++done) {
    const NoisedExample example = maker_.fixed(pictures[done / looks], done % looks, looks, channel);
    sum += judge(example).errors.item<double>();
    channel.report(ProgressEvent{"measuring the loss", done + 1, count});
  }
  verify_files();
  return sum / static_cast<double>(count);
}

std::optional<Validation> LoraTask::validate(const NamedTensors& /*values*/, Channel& channel) {
  if (job_.examples.held_out().empty()) return std::nullopt;
  const auto unless_stopping = [&, model = model_with(&adapter_, channel)](const NoisedExample& example) {
    channel.throw_if_stopping();
    return model(example);
  };
  return Validation{
      fixed_loss(job_.examples.held_out(), job_.settings.validation.timesteps, unless_stopping, channel)};
}

void LoraTask::verify_result(const NamedTensors& /*values*/, Channel& channel) {
  require_trained(adapter_, job_.settings.output.dtype);
  try {
    const auto zeros = [&](const NoisedExample& example) {
      return objective_.loss(at::zeros_like(example.problem.target), {example.problem});
    };
    std::vector<CaptionedPicture> pictures;
    for (const CaptionedPicture& picture : job_.examples.pictures()) {
      // A black mask hides everything.
      if (fixed_loss({&picture, 1}, 1, zeros, channel) > 0) pictures.push_back(picture);
      if (pictures.size() == pictures_to_try) break;
    }
    const double blind = fixed_loss(pictures, 2, zeros, channel);
    const double plain = fixed_loss(pictures, 2, model_with(nullptr, channel), channel);
    const double tuned = fixed_loss(pictures, 2, model_with(&adapter_, channel), channel);
    const bool collapsed =
        plain < loss_of_a_working_model * blind && tuned > loss_of_a_collapsed_model * blind;
    if (!std::isfinite(plain) || (tuned <= most_loss_growth * plain && !collapsed)) return;
    throw RunError("The adapter has diverged: the loss is ", tuned, " with it and ", plain, " without. ",
                   "Use an earlier step, or train again with a lower train.learning_rate.");
  } catch (const InputError& error) {
    // The adapter is whole, whatever has become of the files.
    channel.warn(concat("The finished adapter was not tried out. ", error.what()));
  }
}

UNetCondition LoraTask::preview_condition(const std::string& text) const {
  if (text_encoders_.empty()) return frozen_preview_conditions_.at(text);
  const c10::NoGradGuard no_grad;
  return encode_texts(job_.model, text_encoders_, {preview_tokens_.at(text)}, {.adapter = &adapter_});
}

void LoraTask::preview(const NamedTensors& /*values*/, std::int64_t step, Channel& channel) const {
  const Settings& settings = job_.settings;
  const VaeDecoder decoder = loader_.vae_decoder();
  RenderRequest request = render_request(settings.preview, job_.examples.resolution());
  request.negative = preview_condition(settings.preview.negative_prompt);
  for (std::size_t index = 0; const std::string& prompt : preview_prompts()) {
    request.prompt = preview_condition(prompt);
    const at::Tensor latents = render_latents(loader_, *unet_, {.adapter = &adapter_}, request, channel);
    const fs::path path = OutputFolder{settings.output.dir, settings.output.name}.preview(step, index++);
    const Image picture = decode_picture(loader_, decoder, latents);
    verify_files();
    save_png(picture, path);
    channel.report(PreviewEvent{step, path, prompt});
    ++request.seed;
  }
}

void LoraTask::export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const {
  export_lora(adapter_.with_values(values).modules(), recipe_, job_.settings.output, step, path);
}

}  // namespace halftune
