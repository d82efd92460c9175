#include "results/trial_request.h"

#include "data/images/control.h"

namespace halftune {
namespace {

// The image keeps its shape, unless the project sets that of its previews.
Size drawing_size(const ModelSummary& model, const Settings& settings, Size image) {
  const std::int64_t side = settings.train.resolution.value_or(model.resolution);
  const PreviewSettings& preview = settings.preview;
  if (preview.width || preview.height) return {preview.width.value_or(side), preview.height.value_or(side)};
  return nearest_bucket(
      training_buckets(side, settings.train.buckets, family_named(model.family).side_multiple), image);
}

}  // namespace

SampleRequest sample_request(const TrialRequest& trial, const fs::path& exported) {
  const Settings& settings = trial.project.settings;
  SampleRequest request{.model = settings.model,
                        .prompt = trial.prompt,
                        .preview = settings.preview,
                        .device = settings.train.device,
                        .fast = settings.train.fast,
                        .precision = settings.precision};
  request.preview.seed = trial.seed;
  request.system = trial.system;
  if (trains_adapter(settings.task)) {
    request.adapter = exported;
    request.strength = trial.strength;
  } else if (settings.task == TaskKind::controlnet) {
    request.controlnet = exported;
    request.control_strength = trial.strength;
  } else {
    (settings.task == TaskKind::embedding ? request.embedding : request.model.path) = exported;
  }
  return request;
}

Image load_half(const fs::path& preview, Half half, Size size) {
  return load_image(preview, size,
                    {.scaled = {2 * size.width, size.height}, .left = half == Half::result ? size.width : 0});
}

Image load_trial_control(const ModelSummary& model, const Settings& settings, const TrialControl& control) {
  const Size whole = image_size(control.file);
  if (control.kind == TrialControl::Kind::in_preview)
    return load_half(control.file, Half::source, {whole.width / 2, whole.height});
  Image image = load_image(control.file, drawing_size(model, settings, whole));
  if (control.kind == TrialControl::Kind::as_it_is) return image;
  return canny_edges(image, settings.controlnet.canny_low, settings.controlnet.canny_high);
}

}  // namespace halftune
