#include "ui/previews/trial.h"

namespace halftune {
namespace {

FinishedEvent draw_trial(const Engine& engine, const TrialRequest& trial, Channel& channel) {
  const Settings& settings = trial.project.settings;
  const std::int64_t step = trial.checkpoint.step;
  const fs::path exported = trial.checkpoint.exported;
  SampleRequest request{
      .model = settings.model,
      .adapter = fs::exists(exported) ? exported : engine.export_adapter({trial.project, step}),
      .strength = trial.strength,
      .prompt = trial.prompt,
      .picture = settings.preview,
      .device = settings.train.device,
      .precision = settings.precision,
      .out = first_free_path(settings.output.dir / "previews" / concat(settings.output.name, "-try-", step),
                             ".png")};
  request.preview.seed = trial.seed;
  if (!request.preview.width) request.preview.width = settings.train.resolution;
  if (!request.preview.height) request.preview.height = settings.train.resolution;
  engine.sample(request, channel);
  return {.step = step, .exported = request.out};
}

}  // namespace

Trial::Trial(const Engine& engine, Progress progress, Ended ended)
    : engine_(engine), progress_(std::move(progress)), ended_(std::move(ended)) {
  poll_.setInterval(100);
  connect(&poll_, &QTimer::timeout, this, &Trial::take_events);
}

void Trial::start(const TrialRequest& request) {
  if (busy()) return;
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
      return ended_(*finished);
    }
  }
}

}  // namespace halftune
