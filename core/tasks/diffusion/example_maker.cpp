#include "tasks/diffusion/example_maker.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "data/augmentation.h"
#include "data/caption_marks.h"
#include "nn/noise.h"

namespace halftune {
namespace {

CaptionVariation variation_of(const DatasetSettings& dataset) {
  return {dataset.shuffle_tags, dataset.keep_tags, dataset.tag_dropout, dataset.caption_dropout};
}

Framing central_framing(const CaptionedPicture& picture, bool flipped = false) {
  return {central_crop(picture.size, picture.bucket), flipped};
}

// A position that no other example has gives a class picture noise of its own.
std::int64_t prior_position(const Draw& draw) { return -1 - draw.position; }

bool crop_varies(const DiffusionJob& job, const CaptionedPicture& picture) {
  return job.settings.datasets[picture.dataset].random_crop &&
         central_crop(picture.size, picture.bucket).scaled != picture.bucket;
}

}  // namespace

bool has_varying_captions(const DiffusionJob& job) {
  return std::ranges::any_of(job.settings.datasets, &CaptionVariation::changes_tags, variation_of) ||
         std::ranges::any_of(job.examples.pictures(), has_wildcards, &Picture::own_caption) ||
         std::ranges::any_of(job.examples.priors(), has_wildcards, &Picture::own_caption);
}

bool has_varying_crops(const DiffusionJob& job) {
  const auto varies = [&](const CaptionedPicture& picture) { return crop_varies(job, picture); };
  return std::ranges::any_of(job.examples.pictures(), varies) ||
         std::ranges::any_of(job.examples.priors(), varies);
}

ExampleMaker::ExampleMaker(const DiffusionJob& job, const Objective& objective, InputEncoder& inputs)
    : job_(job), objective_(objective), inputs_(inputs), crops_vary_(has_varying_crops(job)) {}

const DatasetSettings& ExampleMaker::dataset_of(const CaptionedPicture& picture) const {
  return job_.settings.datasets[picture.dataset];
}

void ExampleMaker::for_each_picture(const char* activity,
                                    const std::function<void(const CaptionedPicture&)>& work,
                                    Channel& channel) const {
  std::int64_t total = 0;
  for (const auto* pictures : job_.examples.all()) total += std::ssize(*pictures);
  for (std::int64_t done = 0; const auto* pictures : job_.examples.all()) {
    for (const CaptionedPicture& picture : *pictures) {
      channel.throw_if_stopping();
      work(picture);
      channel.report(ProgressEvent{activity, ++done, total});
    }
  }
}

void ExampleMaker::cache_pictures(Channel& channel) {
  const auto encode = [&](const CaptionedPicture& picture) {
    if (crop_varies(job_, picture)) return;
    for (const bool flipped : {false, true}) {
      if (flipped && !dataset_of(picture).flip) continue;
      inputs_.latents(picture, central_framing(picture, flipped), channel);
      inputs_.mask(picture, dataset_of(picture).alpha_mask, central_framing(picture, flipped), channel);
    }
  };
  for_each_picture("encoding pictures", encode, channel);
}

void ExampleMaker::cache_captions(Channel& channel) {
  for_each_picture(
      "encoding captions", [&](const CaptionedPicture& picture) { inputs_.text(picture.tokens, channel); },
      channel);
  for (const DatasetSettings& dataset : job_.settings.datasets) {
    if (dataset.caption_dropout > 0) inputs_.text({}, channel);
  }
}

NoisedExample ExampleMaker::noised(const CaptionedPicture& picture, const Framing& framing,
                                   std::int64_t timestep, const std::function<std::uint64_t(Purpose)>& seed,
                                   Channel& channel) {
  const auto [mean, variance] = inputs_.latents(picture, framing, channel);
  const at::Tensor latents = mean + variance.sqrt() * normal_noise(mean.sizes(), seed(Purpose::latent));
  Denoising problem =
      objective_.problem(latents, timestep, seed(Purpose::noise), seed(Purpose::noise_offset));
  problem.mask = inputs_.mask(picture, dataset_of(picture).alpha_mask, framing, channel);
  Crop seen = framing.crop;
  if (framing.flipped) seen.left = seen.scaled.width - picture.bucket.width - seen.left;
  const at::Tensor sizes = size_ids(picture.size, seen, picture.bucket);
  const at::Tensor control =
      job_.takes_controls() ? inputs_.control(picture, job_.settings.controlnet, framing) : at::Tensor();
  return {picture.path, picture.tokens, sizes, problem, seed(Purpose::dropout), control};
}

Look ExampleMaker::look_at(const CaptionedPicture& picture, std::int64_t position) const {
  const auto seed = [&](Purpose purpose) { return derive_seed(job_.settings.train.seed, purpose, position); };
  const DatasetSettings& dataset = dataset_of(picture);
  Framing framing = central_framing(picture, dataset.flip && Random(seed(Purpose::flip)).chance(0.5));
  if (crop_varies(job_, picture)) {
    framing.crop = random_crop(picture.size, picture.bucket, seed(Purpose::crop));
    framing.recurs = false;
  }
  const std::string caption =
      varied_caption(picture.own_caption, dataset.trigger, variation_of(dataset), seed(Purpose::caption));
  return {picture, framing, caption == picture.caption ? picture.tokens : job_.tokenizer.encode(caption),
          dataset.alpha_mask, job_.takes_controls() ? &job_.settings.controlnet : nullptr};
}

NoisedExample ExampleMaker::varied(const CaptionedPicture& picture, std::int64_t position, Channel& channel) {
  const auto seed = [&](Purpose purpose) { return derive_seed(job_.settings.train.seed, purpose, position); };
  const Look look = look_at(picture, position);
  NoisedExample example =
      noised(picture, look.framing, objective_.random_timestep(seed(Purpose::timestep)), seed, channel);
  example.tokens = look.tokens;
  if (std::error_code unknown; !fs::exists(picture.path, unknown) && deleted_.insert(picture.path).second) {
    channel.warn(concat(picture.path.string(),
                        ": is gone. This run goes on with its cached encoding. A resume ",
                        "takes only the pictures that its datasets then hold."));
  }
  return example;
}

NoisedExample ExampleMaker::drawn(const Draw& draw, Channel& channel) {
  return readable(job_.examples.pictures(), job_.examples.index_of(draw), draw.position, channel);
}

NoisedExample ExampleMaker::drawn_prior(const Draw& draw, Channel& channel) {
  return readable(job_.examples.priors(), job_.examples.prior_for(draw), prior_position(draw), channel);
}

void ExampleMaker::read_ahead(const MicroBatch& draws, bool prior) {
  const Examples& all = job_.examples;
  std::vector<Look> looks;
  for (const Draw& draw : draws) {
    looks.push_back(prior ? look_at(all.priors()[all.prior_for(draw)], prior_position(draw))
                          : look_at(all.pictures()[all.index_of(draw)], draw.position));
  }
  inputs_.read_ahead(looks);
}

NoisedExample ExampleMaker::readable(const std::vector<CaptionedPicture>& pictures, std::size_t first,
                                     std::int64_t position, Channel& channel) {
  std::set<std::size_t>& lost = lost_[&pictures];
  const std::size_t most_lost = std::min(std::max<std::size_t>(pictures.size() / 10, 1), pictures.size() - 1);
  for (std::size_t index = first;; index = (index + 1) % pictures.size()) {
    if (lost.contains(index)) continue;
    try {
      return varied(pictures[index], position, channel);
    } catch (const LostPicture& error) {
      if (lost.size() >= most_lost) {
        throw InputError(error.what(),
                         " Too many pictures are lost to go on. Restore them, or resume without them.");
      }
      lost.insert(index);
      channel.warn(concat(error.what(), " Another picture stands in for it from now on."));
    }
  }
}

NoisedExample ExampleMaker::fixed(const CaptionedPicture& picture, std::int64_t index, std::int64_t count,
                                  Channel& channel) {
  const auto seed = [&](Purpose purpose) {
    return derive_seed(static_cast<std::int64_t>(seed_of(picture.content_hash)), purpose, index);
  };
  return noised(picture, central_framing(picture), objective_.spaced_timestep(index, count), seed, channel);
}

}  // namespace halftune
