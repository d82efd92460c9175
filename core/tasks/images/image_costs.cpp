#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <set>

#include "data/images/geometry.h"
#include "nn/trace.h"
#include "tasks/images/example_maker.h"
#include "tasks/images/render.h"

// The members of ImageJob that say what its run allocates.
namespace halftune {
namespace {

struct ImageLoad {
  Size batch_bucket;     // of the batch with the most pixels
  Size batch_reference;  // none has no pixels
  std::int64_t batch = 1;
  TokenIds caption;  // the longest
  Size largest_bucket;
  bool splits_steps = false;
};

std::int64_t pixels_in(Size size) { return size.width * size.height; }

Size reference_size(const ImageJob& job, const DatasetImage& image, Size bucket) {
  return image.reference_fit(bucket, job.model.family().side_multiple).value_or(ReferenceFit()).size;
}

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
    buckets.push_back(training_buckets(side, train.buckets, job.family->side_multiple));
    if (dataset.prior && job.examples.lacks_regularization_images()) keep_larger(class_bucket, {side, side});
  }
  Size class_reference;
  std::map<std::tuple<Size, Size, std::int64_t>, std::int64_t> groups;
  for (const auto* images : job.examples.all()) {
    for (const ExampleImage& image : *images) {
      const Size bucket = resized ? nearest_bucket(buckets[image.dataset], image.size) : image.bucket;
      const std::int64_t length = job.model.networks().text_length(image.tokens);
      const Size reference = reference_size(job, image, bucket);
      keep_larger(load.largest_bucket, bucket);
      keep_larger(load.largest_bucket, reference);
      if (image.tokens.size() > load.caption.size()) load.caption = image.tokens;
      if (images == &job.examples.priors()) {
        keep_larger(class_bucket, bucket);
        keep_larger(class_reference, reference);
      }
      if (images == &job.examples.images()) groups[{bucket, reference, length}] += image.repeats;
    }
  }
  keep_larger(load.largest_bucket, class_bucket);
  for (const auto& [group, count] : groups) {
    const std::int64_t batch = std::min(count, train.batch_size);
    const Size bucket = std::ranges::max(std::get<0>(group), class_bucket, {}, pixels_in);
    const Size reference = std::ranges::max(std::get<1>(group), class_reference, {}, pixels_in);
    if (batch * (pixels_in(bucket) + pixels_in(reference)) <=
        load.batch * (pixels_in(load.batch_bucket) + pixels_in(load.batch_reference)))
      continue;
    load.batch = batch;
    load.batch_bucket = bucket;
    load.batch_reference = reference;
  }
  load.splits_steps = pixels_in(class_bucket) > 0 || (groups.size() > 1 && train.batch_size > 1);
  return load;
}

at::Tensor blank(at::IntArrayRef shape) { return at::empty(shape, at::kMeta); }

void encode_blank_image(const ModelLoader& loader, Size size) {
  const at::NoGradGuard no_grad;
  loader.networks().vae_encoder(loader)(blank({1, 3, size.height, size.width}));
}

// Of the passes that encode those texts, the one with the most states.
std::vector<TokenIds> heaviest_pass(const ImageModel& model, at::Device device,
                                    std::span<const TokenIds> texts) {
  std::span<const TokenIds> heaviest;
  for (std::int64_t most = -1; !texts.empty();) {
    const std::span<const TokenIds> pass = texts.first(texts_in_one_pass(model, device, texts));
    std::int64_t length = 0;
    for (const TokenIds& text : pass) length += model.text_length(text);
    if (length > std::exchange(most, std::max(most, length))) heaviest = pass;
    texts = texts.subspan(pass.size());
  }
  return {heaviest.begin(), heaviest.end()};
}

// Of examples of that size, each with that text's ids or states.
Batch blank_batch(const ImageJob& job, std::int64_t count, Size size, Size reference, Condition example) {
  example.merge(job.model.networks().placement(size, {}, size));
  example[noisy_name] = blank(job.model.networks().latent_shape(1, size));
  example[timestep_name] = blank({1});
  if (pixels_in(reference) > 0)
    example[reference_name(0)] = blank(job.model.networks().latent_shape(1, reference));
  if (job.takes_controls()) example[control_name] = blank({1, 3, size.height, size.width});
  example = uploaded(Batch{example}, at::kMeta).tensors;
  return {batched(std::vector(count, example))};
}

}  // namespace

std::int64_t ImageJob::input_size() const {
  std::int64_t side = 0;
  for (const DatasetSettings& dataset : settings.datasets)
    side = std::max(side, training_side(dataset, settings.train, model));
  return side;
}

RunCosts ImageJob::passes(const Settings& tried, const RunPlan& plan, const Adapter& adapter) const {
  const ImageLoad load = heaviest_images(*this, tried);
  const CaptionEncoding captions = caption_encoding(*this, adapter.tensors());
  const bool live_text = captions == CaptionEncoding::in_steps;
  const ModelLoader loader{model, plan.precision, at::kMeta, adapter.tuned_components()};
  RunCosts costs{.accumulates = load.splits_steps};
  costs.caching.push_back(
      trace(plan.device, TraceMode::inference, [&] { encode_blank_image(loader, load.largest_bucket); }));
  const auto encoding_of = [&](const std::vector<TokenIds>& texts) {
    return trace(plan.device, TraceMode::inference, [&] {
      model.networks().encoder_of_each_text(loader)(heaviest_pass(model.networks(), plan.device, texts), {});
    });
  };
  const Condition text = live_text ? model.networks().id_tensors({load.caption})
                                   : text_shapes(model.networks(), loader, load.caption, plan.device);
  if (!live_text) costs.caching.push_back(encoding_of(recurring_texts(*this)));
  const PassOutline ahead = captions == CaptionEncoding::ahead
                                ? encoding_of(std::vector(most_texts_in_a_pass, load.caption))
                                : PassOutline();
  // Captions that vary give ever new shapes, and their encoder would have to fit beside the graphs.
  costs.suits_graphs = captions != CaptionEncoding::ahead;
  if (has_varying_crops(*this)) costs.before_step = peak_bytes(costs.caching.front(), {}, {});
  costs.step = trace(plan.device, TraceMode::training, [&] {
    // The text encoder has come and gone, with its weights, before the step begins.
    if (ahead.weights > 0)
      traced(blank({1}), {}, {.forward_scratch = ahead.weights + peak_bytes(ahead, {}, {})});
    if (has_varying_crops(*this)) encode_blank_image(loader, load.largest_bucket);
    const FrozenAdapter frozen = training_adapter.on(at::kMeta);
    const Pass pass{.adapter = &adapter,
                    .dropout = {tried.adapter.dropout, std::vector<std::uint64_t>(load.batch), at::kMeta},
                    .training_adapter = &frozen};
    Denoiser(model.networks(), loader, adapter.tensors(), live_text)
        .prediction(blank_batch(*this, load.batch, load.batch_bucket, load.batch_reference, text), pass);
  });
  return costs;
}

PreviewCosts ImageJob::preview_costs(const RunPlan& plan, const Adapter& adapter) const {
  RenderRequest request = render_request(settings.preview, examples.resolution());
  Size reference;
  for (const ExampleImage& edit : previewed_edits) {
    if (pixels_in(reference) == 0 || pixels_in(edit.bucket) > pixels_in(request.size))
      request.size = edit.bucket;
    reference = std::ranges::max(reference, reference_size(*this, edit, edit.bucket), {}, pixels_in);
  }
  const ModelLoader loader{model, plan.precision, at::kMeta, adapter.tuned_components()};
  const ImageModel& networks = model.networks();
  const Condition text =
      text_shapes(networks, loader, tokenizer.encode(preview_prompts().front()), plan.device);
  const auto denoising = [&](std::int64_t batch) {
    return trace(plan.device, TraceMode::inference, [&] {
      Denoiser(networks, loader, adapter.tensors(), /*encodes_text=*/false)
          .prediction(blank_batch(*this, batch, request.size, reference, text), {.adapter = &adapter});
    });
  };
  PreviewCosts costs{.together = denoising(request.guidance == 1 ? 1 : 2), .apart = denoising(1)};
  for (const std::int64_t side : decode_tile_sides) {
    costs.decoding[side] = trace(plan.device, TraceMode::inference, [&] {
      const at::Tensor latents = blank(networks.latent_shape(1, request.size));
      const bool whole = decodes_whole(networks, {.tile_side = side}, latents.size(2) * latents.size(3));
      networks.vae_decoder(loader)(whole ? latents : latents.slice(2, 0, side).slice(3, 0, side));
    });
  }
  return costs;
}

std::int64_t ImageJob::cache_bytes(const RunPlan& plan, const NamedTensors& trainables) const {
  constexpr std::int64_t smallest_file = 4096;
  const ImageModel& networks = model.networks();
  const bool caches_text = !trains_text_encoder(trainables);
  const TokenIds empty = tokenizer.encode("");
  std::int64_t empty_text_bytes = 0;
  for (const auto& [name, tensor] :
       text_shapes(networks, ModelLoader{model, plan.precision, at::kMeta}, empty, plan.device))
    empty_text_bytes += tensor.numel() * tensor.element_size();
  std::int64_t bytes = 0;
  std::set<TokenIds> captions;
  for (const auto* images : examples.all()) {
    for (const ExampleImage& image : *images) {
      const DatasetSettings& dataset = settings.datasets[image.dataset];
      const Shape latents = networks.latent_shape(1, image.bucket);
      const std::int64_t maps = 2 * latents[1] + (dataset.alpha_mask || image.has_mask() ? 1 : 0);
      bytes += (dataset.flip ? 2 : 1) * (maps * latents[2] * latents[3] * 4 + smallest_file);
      if (const Size reference = reference_size(*this, image, image.bucket); pixels_in(reference) > 0) {
        const std::int64_t values = 2 * c10::multiply_integers(networks.latent_shape(1, reference));
        bytes += (dataset.flip ? 2 : 1) * (values * 4 + smallest_file);
      }
      if (caches_text && captions.insert(image.tokens).second)
        bytes += empty_text_bytes * networks.text_length(image.tokens) / networks.text_length(empty) +
                 smallest_file;
    }
  }
  return bytes;
}

}  // namespace halftune
