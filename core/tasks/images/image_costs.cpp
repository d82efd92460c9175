#include <ATen/ATen.h>

#include <algorithm>

#include "data/images/geometry.h"
#include "nn/trace.h"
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

at::Tensor blank(at::IntArrayRef shape) { return at::empty(shape, at::kMeta); }

at::Tensor blank_latents(const DiffusionModel& model, std::int64_t batch, Size size) {
  const std::int64_t factor = model.vae.config.pixels_per_latent();
  return blank({batch, latent_channels, size.height / factor, size.width / factor});
}

UNetCondition encode_blank_captions(const DiffusionModel& model, const TextEncoders& encoders,
                                    std::int64_t batch, std::int64_t pieces, const Pass& pass) {
  return encode_texts(model, encoders, std::vector(batch, TokenIds(pieces * (clip_positions - 2))), pass);
}

UNetCondition cached_captions(const ModelLoader& loader, std::int64_t batch, std::int64_t pieces) {
  const at::ScalarType dtype = dtype_of(loader.precision.storage_of(text_encoder_name(0)));
  return {at::empty({batch, pieces * clip_positions, loader.model.unet.config.context_width},
                    at::dtype(dtype).device(at::kMeta)),
          blank({batch, loader.model.text_encoders.back().config.pooled_width})};
}

void encode_blank_image(const ModelLoader& loader, Size size) {
  const c10::NoGradGuard no_grad;
  loader.vae_encoder()(blank({1, 3, size.height, size.width}));
}

// The networks that a step and a preview both run.
struct Denoiser {
  Denoiser(const ImageJob& job, const ModelLoader& loader, const Adapter& adapter)
      : model(job.model), unet(loader.unet()) {
    if (!job.takes_controls()) return;
    controlnet.emplace(Weights("controlnet", fetch_shapes(), loader.precision, loader.device),
                       tuned_controlnet_config(adapter.tuned(), model));
  }

  void operator()(Size size, UNetCondition condition, const Pass& pass) const {
    const std::int64_t batch = condition.context.size(0);
    condition.size_ids = blank({batch, size_id_count});
    const Steering steering =
        controlnet ? Steering{&*controlnet, blank({batch, 3, size.height, size.width})} : Steering();
    steered_prediction(unet, steering, blank_latents(model, batch, size), blank({batch}), condition, pass);
  }

  const DiffusionModel& model;
  UNet unet;
  std::optional<ControlNet> controlnet;
};

}  // namespace

std::int64_t ImageJob::input_size() const {
  std::int64_t side = 0;
  for (const DatasetSettings& dataset : settings.datasets)
    side = std::max(side, training_side(dataset, settings.train, model));
  return side;
}

RunCosts ImageJob::passes(const Settings& tried, const RunPlan& plan, const Adapter& adapter) const {
  const ImageLoad load = heaviest_images(*this, tried);
  const bool live_text = trains_text_encoder(adapter.tensors()) || has_varying_captions(*this);
  const ModelLoader loader{model, plan.precision, at::kMeta, adapter.tuned_components()};
  RunCosts costs{.accumulates = load.splits_steps};
  costs.step = trace(plan.device, TraceMode::training, [&] {
    if (has_varying_crops(*this)) encode_blank_image(loader, load.largest_bucket);
    const Pass pass{.adapter = &adapter,
                    .dropout = {tried.adapter.dropout, std::vector<std::uint64_t>(load.batch), at::kMeta}};
    Denoiser(*this, loader, adapter)(
        load.batch_bucket,
        live_text ? encode_blank_captions(model, loader.text_encoders(), load.batch, load.pieces, pass)
                  : cached_captions(loader, load.batch, load.pieces),
        pass);
  });
  costs.caching.push_back(
      trace(plan.device, TraceMode::inference, [&] { encode_blank_image(loader, load.largest_bucket); }));
  if (live_text) return costs;
  costs.caching.push_back(trace(plan.device, TraceMode::inference, [&] {
    encode_blank_captions(model, loader.text_encoders(), 1, load.pieces, {});
  }));
  return costs;
}

PreviewCosts ImageJob::preview_costs(const RunPlan& plan, const Adapter& adapter) const {
  const RenderRequest request = render_request(settings.preview, examples.resolution());
  const ModelLoader loader{model, plan.precision, at::kMeta, adapter.tuned_components()};
  const auto denoising = [&](std::int64_t batch) {
    return trace(plan.device, TraceMode::inference, [&] {
      Denoiser(*this, loader, adapter)(request.size, cached_captions(loader, batch, 1),
                                       {.adapter = &adapter});
    });
  };
  PreviewCosts costs{.together = denoising(request.guidance == 1 ? 1 : 2), .apart = denoising(1)};
  for (const std::int64_t side : decode_tile_sides) {
    costs.decoding[side] = trace(plan.device, TraceMode::inference, [&] {
      const at::Tensor latents = blank_latents(model, 1, request.size);
      const bool whole = PreviewPlan{.tile_side = side}.decodes_whole(latents.size(2) * latents.size(3));
      loader.vae_decoder()(whole ? latents : latents.slice(2, 0, side).slice(3, 0, side));
    });
  }
  return costs;
}

}  // namespace halftune
