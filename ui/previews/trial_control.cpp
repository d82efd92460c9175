#include "data/images/control.h"
#include "data/images/geometry.h"
#include "ui/previews/trial.h"

namespace halftune {
namespace {

Image left_half(const fs::path& preview) {
  const Size whole = image_size(preview);
  return load_image(preview, {whole.width / 2, whole.height}, {.scaled = whole});
}

// The image keeps its shape, unless the project sets that of its previews.
Size drawing_size(const Engine& engine, const Settings& settings, Size image) {
  const std::int64_t side =
      settings.train.resolution ? *settings.train.resolution : engine.describe(settings.model).resolution;
  const PreviewSettings& preview = settings.preview;
  if (preview.width || preview.height) return {preview.width.value_or(side), preview.height.value_or(side)};
  return nearest_bucket(training_buckets(side, settings.train.buckets), image);
}

}  // namespace

Image load_trial_control(const Engine& engine, const Settings& settings, const TrialControl& control) {
  if (control.kind == TrialControl::Kind::in_preview) return left_half(control.file);
  Image image = load_image(control.file, drawing_size(engine, settings, image_size(control.file)));
  if (control.kind == TrialControl::Kind::as_it_is) return image;
  return canny_edges(image, settings.controlnet.canny_low, settings.controlnet.canny_high);
}

}  // namespace halftune
