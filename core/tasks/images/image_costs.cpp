#include <algorithm>

#include "data/images/geometry.h"
#include "families/stable_diffusion/diffusion_sketch.h"
#include "tasks/images/controlnet_job.h"
#include "tasks/images/example_maker.h"
#include "tasks/images/render.h"

// The members of ImageJob that say what its run allocates.
namespace halftune {
namespace {

struct ImageLoad {
  Size batch_bucket;  // of the batch with the most pixels
  std::int64_t batch = 1;
  std::int64_t pieces = 1;  // of the longest caption
  Size largest_bucket;
  bool splits_steps = false;
};

std::int64_t pixels_in(Size size) { return size.width * size.height; }

// Settings other than the job's own may have other buckets.
ImageLoad heaviest_images(const ImageJob& job, const Settings& settings) {
  const TrainSettings& train = settings.train;
  const bool resized = &settings != &job.settings;
  ImageLoad load;
  const auto keep_larger = [](Size& kept, Size other) {
    kept = std::ranges::max(kept, other, {}, pixels_in);
  };
  std::vector<std::vector<Size>> buckets;
  Size class_bucket;
  for (const DatasetSettings& dataset : settings.datasets) {
    const std::int64_t side = training_side(dataset, train, job.model);
    buckets.push_back(training_buckets(side, train.buckets));
    if (dataset.prior && job.examples.lacks_regularization_images()) keep_larger(class_bucket, {side, side});
  }
  std::map<std::pair<Size, std::int64_t>, std::int64_t> groups;
  for (const auto* images : job.examples.all()) {
    for (const CaptionedImage& image : *images) {
      const Size bucket = resized ? nearest_bucket(buckets[image.dataset], image.size) : image.bucket;
      const std::int64_t pieces = piece_count(image.tokens);
      keep_larger(load.largest_bucket, bucket);
      load.pieces = std::max(load.pieces, pieces);
      if (images == &job.examples.priors()) keep_larger(class_bucket, bucket);
      if (images == &job.examples.images()) groups[{bucket, pieces}] += image.repeats;
    }
  }
  keep_larger(load.largest_bucket, class_bucket);
  for (const auto& [group, count] : groups) {
    const std::int64_t batch = std::min(count, train.batch_size);
    const Size bucket = std::ranges::max(group.first, class_bucket, {}, pixels_in);
    if (batch * pixels_in(bucket) <= load.batch * pixels_in(load.batch_bucket)) continue;
    load.batch = batch;
    load.batch_bucket = bucket;
  }
  load.splits_steps = pixels_in(class_bucket) > 0 || (groups.size() > 1 && train.batch_size > 1);
  return load;
}

MapSize latents_of(const DiffusionModel& model, std::int64_t batch, Size size) {
  const std::int64_t factor = model.vae.config.pixels_per_latent();
  return {batch, size.height / factor, size.width / factor};
}

Sketched sketch_captions(Sketch& sketch, const DiffusionModel& model, std::int64_t batch,
                         std::int64_t pieces) {
  Sketched states;
  for (std::size_t index = 0; const auto& encoder : model.text_encoders) {
    const Sketched own =
        sketch_text_encoder(sketch, text_encoder_name(index++), encoder.config, batch * pieces);
    states = states.defined() ? sketch.joined(states, own) : own;
  }
  return sketch.copied(states, {batch, pieces * clip_positions});
}

Sketched cached_captions(Sketch& sketch, const DiffusionModel& model, std::int64_t batch,
                         std::int64_t pieces) {
  return sketch.given({batch, pieces * clip_positions}, model.unet.config.context_width,
                      sketch.element_of(text_encoder_name(0)));
}

void sketch_denoising(Sketch& sketch, const ImageJob& job, const NamedTensors& trainables, MapSize latents,
                      const Sketched& context) {
  const auto controlnet =
      job.takes_controls() ? std::optional(tuned_controlnet_config(trainables, job.model)) : std::nullopt;
  sketch_unet(sketch, job.model.unet.config, latents, context, controlnet ? &*controlnet : nullptr);
}

}  // namespace

std::int64_t ImageJob::input_size() const {
  std::int64_t side = 0;
  for (const DatasetSettings& dataset : settings.datasets)
    side = std::max(side, training_side(dataset, settings.train, model));
  return side;
}

RunCosts ImageJob::passes(const Settings& tried, const RunPlan& plan, const NamedTensors& trainables) const {
  const ImageLoad load = heaviest_images(*this, tried);
  const bool live_text = trains_text_encoder(trainables) || has_varying_captions(*this);
  const MapSize image{1, load.largest_bucket.height, load.largest_bucket.width};
  RunCosts costs{.accumulates = load.splits_steps};

  Sketch step(plan.precision, plan.device, trainables, Sketch::Mode::training);
  if (has_varying_crops(*this)) sketch_vae_encoder(step, model.vae.config, image);
  sketch_denoising(step, *this, trainables, latents_of(model, load.batch, load.batch_bucket),
                   (live_text ? sketch_captions : cached_captions)(step, model, load.batch, load.pieces));
  costs.step = step.outline();

  Sketch images(plan.precision, plan.device, trainables, Sketch::Mode::inference);
  sketch_vae_encoder(images, model.vae.config, image);
  costs.caching.push_back(images.outline());
  if (live_text) return costs;
  Sketch captions(plan.precision, plan.device, trainables, Sketch::Mode::inference);
  sketch_captions(captions, model, 1, load.pieces);
  costs.caching.push_back(captions.outline());
  return costs;
}

PreviewCosts ImageJob::preview_costs(const RunPlan& plan, const NamedTensors& trainables) const {
  const RenderRequest request = render_request(settings.preview, examples.resolution());
  const auto drawing = [&](std::int64_t batch) {
    Sketch sketch(plan.precision, plan.device, trainables, Sketch::Mode::inference);
    sketch_denoising(sketch, *this, trainables, latents_of(model, batch, request.size),
                     cached_captions(sketch, model, batch, 1));
    return sketch.outline();
  };
  PreviewCosts costs{.together = drawing(request.guidance == 1 ? 1 : 2), .apart = drawing(1)};
  const MapSize whole = latents_of(model, 1, request.size);
  for (const std::int64_t side : decode_tile_sides) {
    const MapSize tile{1, std::min(whole.height, side), std::min(whole.width, side)};
    Sketch sketch(plan.precision, plan.device, trainables, Sketch::Mode::inference);
    sketch_vae_decoder(sketch, model.vae.config,
                       PreviewPlan{.tile_side = side}.decodes_whole(whole.rows()) ? whole : tile);
    costs.decoding[side] = sketch.outline();
  }
  return costs;
}

}  // namespace halftune
