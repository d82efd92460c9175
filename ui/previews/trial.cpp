#include "ui/previews/trial.h"

#include "base/error.h"
#include "data/images/control.h"
#include "data/images/geometry.h"
#include "data/images/reference.h"
#include "run/check_totals.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

Image left_half(const fs::path& preview) {
  const Size whole = image_size(preview);
  return load_image(preview, {whole.width / 2, whole.height}, {.scaled = whole});
}

// The image keeps its shape, unless the project sets that of its previews.
Size drawing_size(const Engine& engine, const Settings& settings, Size image) {
  const ModelSummary model = engine.describe(settings.model);
  const std::int64_t side = settings.train.resolution.value_or(model.resolution);
  const PreviewSettings& preview = settings.preview;
  if (preview.width || preview.height) return {preview.width.value_or(side), preview.height.value_or(side)};
  return nearest_bucket(
      training_buckets(side, settings.train.buckets, family_named(model.family).side_multiple), image);
}

// At the size to draw in. Throws InputError.
Image load_trial_control(const Engine& engine, const Settings& settings, const TrialControl& control) {
  if (control.kind == TrialControl::Kind::in_preview) return left_half(control.file);
  Image image = load_image(control.file, drawing_size(engine, settings, image_size(control.file)));
  if (control.kind == TrialControl::Kind::as_it_is) return image;
  return canny_edges(image, settings.controlnet.canny_low, settings.controlnet.canny_high);
}

void draw_with_control(const Engine& engine, SampleRequest request, const Image& control, Channel& channel) {
  const QTemporaryDir scratch;
  const fs::path out = std::exchange(request.out, scratch_path(scratch, "result.png"));
  fs::path& file = request.controlnet.empty() ? request.references.emplace_back() : request.control;
  file = scratch_path(scratch, "control.png");
  request.preview.width = control.size.width;
  request.preview.height = control.size.height;
  save_png(request.references.empty() ? control : without_frame(control), file);
  engine.sample(request, channel);
  save_png(beside_control(control, load_image(request.out, control.size)), out);
}

FinishedEvent draw_trial(const Engine& engine, const TrialRequest& trial, Channel& channel) {
  const Settings& settings = trial.project.settings;
  const std::int64_t step = trial.checkpoint.step;
  const fs::path exported = trial.checkpoint.exported;
  SampleRequest request = sample_request(
      trial, is_whole_export(exported) ? exported : engine.export_adapter({trial.project, step}));
  request.out =
      first_free_path(settings.output.dir / "previews" / concat(settings.output.name, "-try-", step), ".png");
  if (!request.preview.width) request.preview.width = settings.train.resolution;
  if (!request.preview.height) request.preview.height = settings.train.resolution;
  !preview_source(settings).empty()
      ? draw_with_control(engine, request, load_trial_control(engine, settings, trial.control), channel)
      : engine.sample(request, channel);
  return {.step = step, .exported = request.out};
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
  switch (settings.task) {
    case TaskKind::lora:
    case TaskKind::dpo:
      request.adapter = exported;
      request.strength = trial.strength;
      break;
    case TaskKind::controlnet:
      request.controlnet = exported;
      request.control_strength = trial.strength;
      break;
    case TaskKind::embedding:
      request.embedding = exported;
      break;
    case TaskKind::full:
      request.model.path = exported;
      break;
  }
  return request;
}

fs::path scratch_path(const QTemporaryDir& scratch, const char* name) {
  if (!scratch.isValid())
    throw RunError("No temporary folder can be made: ", scratch.errorString().toStdString());
  return to_path(scratch.filePath(name));
}

Trial::Trial(const Engine& engine, Progress progress, Ended ended)
    : engine_(engine), progress_(std::move(progress)), ended_(std::move(ended)) {
  poll_.setInterval(100);
  connect(&poll_, &QTimer::timeout, this, &Trial::take_events);
}

void Trial::start(const TrialRequest& request) {
  if (busy()) return;
  result_ = {.step = request.checkpoint.step, .prompt = request.prompt};
  worker_ = std::make_unique<Worker>(
      [this, request](Channel& channel) { return draw_trial(engine_, request, channel); });
  poll_.start();
}

void Trial::stop() {
  if (busy()) worker_->channel().send(Command::stop);
}

void Trial::take_events() {
  for (const Event& event : worker_->channel().take_events()) {
    if (const auto* progress = std::get_if<ProgressEvent>(&event)) progress_(*progress);
    if (const auto* finished = std::get_if<FinishedEvent>(&event)) {
      poll_.stop();
      worker_.reset();
      result_.path = finished->exported;
      return ended_(*finished, result_);
    }
  }
}

}  // namespace halftune
