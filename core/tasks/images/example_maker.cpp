#include "tasks/images/example_maker.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "data/images/augmentation.h"
#include "data/images/caption_marks.h"
#include "nn/noise.h"

namespace halftune {
namespace {

CaptionVariation variation_of(const DatasetSettings& dataset) {
  return {dataset.shuffle_tags, dataset.keep_tags, dataset.tag_dropout, dataset.caption_dropout};
}

Framing central_framing(const ExampleImage& image, bool flipped = false) {
  return {central_crop(image.size, image.bucket), flipped};
}

// A position that no other example has gives a regularization image noise of its own.
std::int64_t prior_position(const Draw& draw) { return -1 - draw.position; }

bool crop_varies(const ImageJob& job, const ExampleImage& image) {
  return job.settings.datasets[image.dataset].random_crop &&
         central_crop(image.size, image.bucket).scaled != image.bucket;
}

bool caption_varies(const ImageJob& job, const ExampleImage& image) {
  return variation_of(job.settings.datasets[image.dataset]).changes_tags() ||
         has_wildcards(image.own_caption);
}

}  // namespace

CaptionEncoding caption_encoding(const ImageJob& job, const NamedTensors& trainables) {
  if (trains_text_encoder(trainables)) return CaptionEncoding::in_steps;
  const auto varies = [&](const ExampleImage& image) { return caption_varies(job, image); };
  if (std::ranges::none_of(job.examples.images(), varies) &&
      std::ranges::none_of(job.examples.priors(), varies))
    return CaptionEncoding::cached;
  return job.model.networks().streamed_text_length > 0 ? CaptionEncoding::ahead : CaptionEncoding::in_steps;
}

std::vector<TokenIds> recurring_texts(const ImageJob& job) {
  std::set<TokenIds> texts = {job.tokenizer.encode(job.settings.preview.negative_prompt)};
  for (const std::string& prompt : job.preview_prompts()) texts.insert(job.tokenizer.encode(prompt));
  for (const DatasetSettings& dataset : job.settings.datasets) {
    if (dataset.caption_dropout > 0) texts.insert(job.tokenizer.encode(""));
  }
  for (const auto* images : job.examples.all()) {
    // The trial of the result reads the first images' own captions.
    for (std::size_t index = 0; const ExampleImage& image : *images) {
      if (index++ < images_to_try || images == &job.examples.held_out() || !caption_varies(job, image))
        texts.insert(image.tokens);
    }
  }
  return {texts.begin(), texts.end()};
}

bool has_varying_crops(const ImageJob& job) {
  const auto varies = [&](const ExampleImage& image) { return crop_varies(job, image); };
  return std::ranges::any_of(job.examples.images(), varies) ||
         std::ranges::any_of(job.examples.priors(), varies);
}

ExampleMaker::ExampleMaker(const ImageJob& job, InputEncoder& inputs)
    : job_(job),
      model_(job.model.networks()),
      timesteps_{job.settings.train.min_timestep, job.settings.train.max_timestep,
                 job.settings.train.timestep_sampling, job.settings.train.timestep_shift},
      inputs_(inputs),
      crops_vary_(has_varying_crops(job)) {}

const DatasetSettings& ExampleMaker::dataset_of(const ExampleImage& image) const {
  return job_.settings.datasets[image.dataset];
}

void ExampleMaker::cache_images(Channel& channel) {
  std::vector<ExampleInput> examples;
  for (const auto* images : job_.examples.all()) {
    for (const ExampleImage& image : *images) {
      if (crop_varies(job_, image)) continue;
      const DatasetSettings& dataset = dataset_of(image);
      examples.push_back({image, central_framing(image), {}, dataset.alpha_mask});
      if (dataset.flip)
        examples.push_back({image, central_framing(image, /*flipped=*/true), {}, dataset.alpha_mask});
    }
  }
  std::int64_t done = 0;
  inputs_.cache_images(
      examples, [&] { channel.report(ProgressEvent{"encoding images", ++done, std::ssize(examples)}); },
      channel);
}

NoisedExample ExampleMaker::noised(const ExampleImage& image, const Framing& framing, double timestep,
                                   const std::function<std::uint64_t(Purpose)>& seed, Channel& channel) {
  const auto [mean, variance] = inputs_.latents(image, framing, channel);
  const at::Tensor latents =
      mean + variance.sqrt() * uploaded(normal_noise(mean.sizes(), seed(Purpose::latent)), mean.device());
  NamedTensors tensors = denoising_problem(*model_.noise, job_.settings.train, latents, timestep,
                                           seed(Purpose::noise), seed(Purpose::noise_offset));
  if (at::Tensor mask = inputs_.mask(image, dataset_of(image).alpha_mask, framing, channel); mask.defined())
    tensors[mask_name] = mask;
  if (at::Tensor reference = inputs_.reference(image, framing, channel); reference.defined())
    tensors[reference_name(0)] = reference;
  Crop seen = framing.crop;
  if (framing.flipped) seen.left = seen.scaled.width - image.bucket.width - seen.left;
  tensors.merge(model_.placement(image.size, seen, image.bucket));
  if (job_.takes_controls())
    tensors[control_name] = inputs_.control(image, job_.settings.controlnet, framing);
  return {image.path, image.tokens, timestep, tensors, seed(Purpose::dropout)};
}

ExampleInput ExampleMaker::input_for(const ExampleImage& image, std::int64_t position) const {
  const auto seed = [&](Purpose purpose) { return derive_seed(job_.settings.train.seed, purpose, position); };
  const DatasetSettings& dataset = dataset_of(image);
  Framing framing = central_framing(image, dataset.flip && Random(seed(Purpose::flip)).chance(0.5));
  if (crop_varies(job_, image)) {
    framing.crop = random_crop(image.size, image.bucket, seed(Purpose::crop));
    framing.recurs = false;
  }
  const std::string caption =
      varied_caption(image.own_caption, dataset.trigger, variation_of(dataset), seed(Purpose::caption));
  return {image, framing, caption == image.caption ? image.tokens : job_.tokenizer.encode(caption),
          dataset.alpha_mask, job_.takes_controls() ? &job_.settings.controlnet : nullptr};
}

NoisedExample ExampleMaker::varied(const ExampleImage& image, std::int64_t position, Channel& channel) {
  const auto seed = [&](Purpose purpose) { return derive_seed(job_.settings.train.seed, purpose, position); };
  const ExampleInput input = input_for(image, position);
  NoisedExample example =
      noised(image, input.framing,
             model_.noise->random_timestep(timesteps_, model_.latent_shape(1, image.bucket),
                                           seed(Purpose::timestep)),
             seed, channel);
  example.tokens = input.tokens;
  if (std::error_code unknown; !fs::exists(image.path, unknown) && deleted_.insert(image.path).second) {
    channel.warn(concat(image.path.string(),
                        ": is gone. This run goes on with its cached encoding. A resume ",
                        "takes only the images that its datasets then hold."));
  }
  return example;
}

NoisedExample ExampleMaker::drawn(const Draw& draw, Channel& channel) {
  return readable(job_.examples.images(), job_.examples.index_of(draw), draw.position, channel);
}

NoisedExample ExampleMaker::drawn_prior(const Draw& draw, Channel& channel) {
  return readable(job_.examples.priors(), job_.examples.prior_for(draw), prior_position(draw), channel);
}

std::vector<ExampleInput> ExampleMaker::inputs_for(const MicroBatch& draws, bool prior) const {
  const Examples& all = job_.examples;
  std::vector<ExampleInput> examples;
  for (const Draw& draw : draws) {
    examples.push_back(prior ? input_for(all.priors()[all.prior_for(draw)], prior_position(draw))
                             : input_for(all.images()[all.index_of(draw)], draw.position));
  }
  return examples;
}

void ExampleMaker::read_ahead(const MicroBatch& draws, bool prior) {
  inputs_.read_ahead(inputs_for(draws, prior));
}

std::vector<TokenIds> ExampleMaker::varied_captions(const MicroBatch& draws, bool prior) const {
  std::vector<TokenIds> captions;
  for (ExampleInput& input : inputs_for(draws, prior)) {
    if (caption_varies(job_, input.image)) captions.push_back(std::move(input.tokens));
  }
  return captions;
}

NoisedExample ExampleMaker::readable(const std::vector<ExampleImage>& images, std::size_t first,
                                     std::int64_t position, Channel& channel) {
  std::set<std::size_t>& lost = lost_[&images];
  const std::size_t most_lost = std::min(std::max<std::size_t>(images.size() / 10, 1), images.size() - 1);
  for (std::size_t index = first;; index = (index + 1) % images.size()) {
    if (lost.contains(index)) continue;
    try {
      return varied(images[index], position, channel);
    } catch (const LostImage& error) {
      if (lost.size() >= most_lost) {
        throw InputError(error.what(),
                         " Too many images are lost to go on. Restore them, or resume without them.");
      }
      lost.insert(index);
      channel.warn(concat(error.what(), " Another image stands in for it from now on."));
    }
  }
}

NoisedExample ExampleMaker::fixed(const ExampleImage& image, std::int64_t index, std::int64_t count,
                                  Channel& channel) {
  const auto seed = [&](Purpose purpose) {
    return derive_seed(static_cast<std::int64_t>(seed_of(image.content_hash)), purpose, index);
  };
  return noised(image, central_framing(image), model_.noise->spaced_timestep(timesteps_, index, count), seed,
                channel);
}

}  // namespace halftune
