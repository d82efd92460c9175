#include "tasks/images/image_task.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <cmath>

#include "data/images/control.h"
#include "device/device.h"
#include "run/output_folder.h"
#include "tasks/images/methods.h"
#include "tasks/images/preview_sources.h"
#include "tasks/images/render.h"
#include "tasks/trial.h"

namespace halftune {

namespace {

// Training lowers the loss on its own images. Even a poor adapter does not raise it this much.
constexpr double most_loss_growth = 3;
// As shares of the loss of predicting zeros, which is about what a collapsed model gets.
constexpr double loss_of_a_working_model = 0.75;
constexpr double loss_of_a_collapsed_model = 0.95;

// One for each preview prompt: from preview.controls, or else that of an image with this caption, or of any.
std::vector<Image> preview_controls(const ImageJob& job, Size size) {
  const std::vector<fs::path> files = preview_files(job.settings.preview.controls, "preview.controls");
  const std::vector<std::string> prompts = job.preview_prompts();
  std::vector<Image> controls;
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    if (files.empty()) {
      const DatasetImage& image = *image_for(job.examples, prompts, index);
      controls.push_back(load_control(image, job.settings.controlnet, size, central_crop(image.size, size)));
    } else {
      controls.push_back(load_image(files[index % files.size()], size));
    }
  }
  return controls;
}

}  // namespace

ImageTask::ImageTask(const ImageJob& job, const RunPlan& plan, Adapter adapter, ExportRecipe recipe)
    : ModelTask(plan, std::move(adapter)),
      job_(job),
      encoder_(loader(), job.guard, plan.threads),
      maker_(job, encoder_),
      recipe_(std::move(recipe)),
      captions_(caption_encoding(job, trainables().tensors())),
      preview_plan_(plan.memory.preview) {}

ModelLoader ImageTask::loader() const {
  return {job_.model, plan().precision, plan().device, adapter().tuned_components(), plan().memory.offloaded,
          exchange()};
}

// One encoder at a time, and the denoiser last, keeps the peak at that of the largest.
void ImageTask::prepare(Channel& channel) {
  maker_.cache_images(channel);
  for (const ExampleImage& edit : job_.previewed_edits) {
    const Crop crop = central_crop(edit.size, edit.bucket);
    preview_references_.push_back(encoder_.reference(edit, {crop}, channel));
    const bool aligned = !edit.reference_fit(edit.bucket, job_.model.family().side_multiple)->crop;
    preview_sources_.push_back(aligned ? load_image(edit.control, edit.bucket, crop, edit.control_cutout)
                                       : load_framed(edit.control, edit.bucket, edit.control_cutout));
  }
  encoder_.unload();

  const PreviewSettings& preview = job_.settings.preview;
  if (job_.takes_controls())
    preview_sources_ = preview_controls(job_, render_request(preview, job_.examples.resolution()).size);
  if (!encodes_text()) {
    encoder_.cache_texts(recurring_texts(job_), channel);
    std::vector<std::string> texts = job_.preview_prompts();
    texts.push_back(preview.negative_prompt);
    for (const std::string& text : texts)
      frozen_preview_conditions_[text] = encoder_.text(job_.tokenizer.encode(text), channel);
    encoder_.unload();
  }
  encoder_.cache().trim(static_cast<std::int64_t>(job_.settings.cache.limit_gib * 0x1p30), channel);

  channel.report(ProgressEvent{"loading the model", 0, 1});
  training_adapter_ = job_.training_adapter.on(plan().device);
  reload(plan().precision);
}

// Every loss is taken with the training adapter, and no image is generated with it.
BatchLoss ImageTask::batch_loss(const Batch& batch, const Pass& pass) const {
  Pass assisted = pass;
  assisted.training_adapter = &training_adapter_;
  return denoiser_->loss(batch, assisted, job_.settings.train.loss);
}

void ImageTask::load(LoadedWeights& loaded) {
  denoiser_.emplace(job_.model.networks(), loaded.recording(loader()), adapter().tensors(), encodes_text());
}

NamedTensors ImageTask::frozen_tensors() const {
  NamedTensors tensors = ModelTask::frozen_tensors();
  std::erase_if(tensors, [&](const auto& entry) { return job_.model.is_unread(entry.first); });
  return tensors;
}

// The batches of regularization images follow the others, so prior preservation takes no more memory.
std::int64_t ImageTask::part_count(std::int64_t step) const {
  return std::ssize(job_.examples.batches().step(step)) * (job_.examples.priors().empty() ? 1 : 2);
}

Batch ImageTask::batch_of(std::span<const NoisedExample> examples, Channel& channel) {
  Batch batch;
  std::vector<NamedTensors> each;
  for (const NoisedExample& example : examples) {
    each.push_back(example.tensors);
    each.back().merge(encodes_text() ? job_.model.networks().id_tensors({example.tokens})
                                     : encoder_.text(example.tokens, channel));
  }
  // An encoder is loaded whenever a cache entry has gone.
  if (!maker_.crops_vary()) encoder_.unload();
  batch.tensors = batched(each);
  return batch;
}

void ImageTask::encode_captions_ahead(PartRequest request, Channel& channel) {
  const auto captions_of = [&](const PartRequest& part) {
    const std::vector<MicroBatch> parts = job_.examples.batches().step(part.step);
    return maker_.varied_captions(parts[part.part % parts.size()], /*prior=*/part.part >= std::ssize(parts));
  };
  std::vector<TokenIds> texts = captions_of(request);
  if (std::ranges::all_of(texts, [&](const TokenIds& text) { return encoder_.holds(text); })) return;
  // Captions may repeat, or vary only in some datasets.
  constexpr std::int64_t most_steps = 1000;
  const std::int64_t last = std::min(request.step + most_steps, job_.steps());
  const std::int64_t processes = plan().processes;
  while (true) {
    request.part += processes;
    if (request.part >= part_count(request.step)) request = {request.step + 1, request.part % processes};
    if (request.step > last) break;
    if (request.part >= part_count(request.step)) continue;
    std::vector<TokenIds> more = texts;
    for (TokenIds& text : captions_of(request)) {
      if (std::ranges::count(more, text) == 0) more.push_back(std::move(text));
    }
    if (texts_in_one_pass(job_.model.networks(), plan().device, more) < more.size()) break;
    texts = std::move(more);
  }
  encoder_.hold_texts(texts, channel);
}

PartInputs ImageTask::inputs(const PartRequest& request, Channel& channel) {
  if (captions_ == CaptionEncoding::ahead) encode_captions_ahead(request, channel);
  const std::vector<MicroBatch> parts = job_.examples.batches().step(request.step);
  const bool prior = request.part >= std::ssize(parts);
  double divisor = 0;
  for (const MicroBatch& batch : parts) divisor += static_cast<double>(batch.size());
  if (prior) divisor /= job_.settings.train.prior_weight;
  PartInputs part{.divisor = at::scalar_tensor(divisor, at::kFloat)};

  std::vector<NoisedExample> examples;
  for (const Draw& draw : parts.at(request.part % parts.size())) {
    examples.push_back(prior ? maker_.drawn_prior(draw, channel) : maker_.drawn(draw, channel));
    part.examples.push_back({examples.back().source, examples.back().timestep});
  }
  const auto shape_of = [&](const NoisedExample& example) {
    const auto reference = example.tensors.find(reference_name(0));
    return std::tuple(example.tensors.at(mask_name).sizes().vec(),
                      reference == example.tensors.end() ? Shape() : reference->second.sizes().vec(),
                      job_.model.networks().text_length(example.tokens));
  };
  // Dropped tags, stand-ins and references can part what the plan put together.
  for (auto first = examples.begin(); first != examples.end();) {
    const auto end = std::find_if(first, examples.end(),
                                  [&](const auto& next) { return shape_of(next) != shape_of(*first); });
    const std::span<const NoisedExample> alike(std::exchange(first, end), end);
    std::vector<std::uint64_t> seeds(alike.size());
    std::ranges::transform(alike, seeds.begin(), &NoisedExample::dropout_seed);
    part.batches.push_back(batch_of(alike, channel));
    part.batches.back().dropout = Dropout(job_.settings.adapter.dropout, seeds, at::kCPU);
  }
  return part;
}

// On a CPU, the reading would only take a core from the step.
void ImageTask::expect(const PartRequest& request) {
  if (plan().device.is_cpu() || request.part >= part_count(request.step)) return;
  const std::vector<MicroBatch> parts = job_.examples.batches().step(request.step);
  maker_.read_ahead(parts[request.part % parts.size()], /*prior=*/request.part >= std::ssize(parts));
}

ImageTask::Judge ImageTask::model_with(const Adapter* weights, Channel& channel) {
  return [this, weights, &channel](const NoisedExample& example) {
    return loss_of(batch_of({&example, 1}, channel), {.adapter = weights});
  };
}

double ImageTask::fixed_loss(std::span<const ExampleImage> images, std::int64_t timesteps, const Judge& judge,
                             Channel& channel) {
  const c10::NoGradGuard no_grad;
  const std::int64_t count = std::ssize(images) * timesteps;
  double sum = 0;
  for (std::int64_t done = 0; done < count; ++done) {
    const NoisedExample example =
        maker_.fixed(images[done / timesteps], done % timesteps, timesteps, channel);
    sum += judge(example).errors.item<double>();
    channel.report(ProgressEvent{"measuring the loss", done + 1, count});
  }
  verify_files();
  return sum / static_cast<double>(count);
}

std::optional<Validation> ImageTask::validate(const NamedTensors& values, Channel& channel) {
  const Adapter trained = adapter().with_values(values);
  const auto unless_stopping = [&, model = model_with(&trained, channel)](const NoisedExample& example) {
    channel.throw_if_stopping();
    return model(example);
  };
  return Validation{
      fixed_loss(job_.examples.held_out(), job_.settings.validation.timesteps, unless_stopping, channel)};
}

std::optional<TrialLosses> ImageTask::verify_result(const NamedTensors& values, Channel& channel) {
  const Adapter trained = adapter().with_values(values);
  // The gradients' memory makes room for the base weights of a tuned model, which the trial reads.
  release_spare_memory(plan().device);
  job_.require_changed(trained);
  return try_out(job_.settings.task, channel, [&] {
    const auto zeros = [&](const NoisedExample& example) {
      return denoising_loss(at::zeros({}), example.tensors, job_.settings.train.loss);
    };
    std::vector<ExampleImage> images;
    for (const ExampleImage& image : job_.examples.images()) {
      // A black mask hides everything.
      if (fixed_loss({&image, 1}, 1, zeros, channel) > 0) images.push_back(image);
      if (images.size() == images_to_try) break;
    }
    const double blind = fixed_loss(images, 2, zeros, channel);
    const double plain = fixed_loss(images, 2, model_with(nullptr, channel), channel);
    const double tuned = fixed_loss(images, 2, model_with(&trained, channel), channel);
    const bool collapsed =
        plain < loss_of_a_working_model * blind && tuned > loss_of_a_collapsed_model * blind;
    return TrialLosses{plain, tuned, tuned <= most_loss_growth * plain && !collapsed};
  });
}

Condition ImageTask::preview_condition(const std::string& text, const Pass& pass) const {
  if (!encodes_text()) return frozen_preview_conditions_.at(text);
  const c10::NoGradGuard no_grad;
  return denoiser_->encode_text(job_.model.networks().id_tensors({job_.tokenizer.encode(text)}), pass);
}

void ImageTask::preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
                        Channel& channel) const {
  const Settings& settings = job_.settings;
  const Adapter trained = adapter().with_values(values);
  const Pass pass{.adapter = &trained};
  RenderRequest request = render_request(settings.preview, job_.examples.resolution());
  request.negative = preview_condition(settings.preview.negative_prompt, pass);
  const std::vector<std::string> prompts = job_.preview_prompts();
  for (std::size_t index = 0; index < prompts.size(); ++index, ++request.sampling.seed) {
    request.prompt = preview_condition(prompts[index], pass);
    if (job_.takes_controls()) request.control = preview_sources_[index];
    if (!preview_references_.empty()) {
      request.references = {preview_references_[index]};
      request.size = preview_sources_[index].size;
    }
    const at::Tensor latents =
        render_latents(loader(), denoiser_->predict, pass, request, preview_plan_, channel);
    // The decoder is not in the way while the denoiser runs.
    const Image image =
        decode_image(loader(), job_.model.networks().vae_decoder(loader()), latents, preview_plan_);
    verify_files();
    const fs::path path = folder.write(folder.files().preview(step, index), [&](const fs::path& file) {
      save_png(preview_sources_.empty() ? image : beside_control(preview_sources_[index], image), file);
    });
    PreviewEvent event{step, path, prompts[index]};
    if (scorer_) event.score = scorer_->score(image, step, index, channel);
    channel.report(std::move(event));
  }
}

void ImageTask::export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const {
  export_image_result(job_.settings.task, {values, recipe_, job_.settings.output, step}, &job_.model, path);
}

}  // namespace halftune
