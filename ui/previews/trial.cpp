#include "ui/previews/trial.h"

#include <QTemporaryDir>

#include "base/error.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

SampleRequest sample_request(const TrialRequest& trial) {
  const Settings& settings = trial.project.settings;
  SampleRequest request{.model = settings.model,
                        .adapter = trial.checkpoint.exported,
                        .strength = trial.strength,
                        .prompt = trial.prompt,
                        .preview = settings.preview,
                        .device = settings.train.device,
                        .precision = settings.precision};
  request.preview.seed = trial.seed;
  return request;
}

FinishedEvent draw_trial(const Engine& engine, const TrialRequest& trial, Channel& channel) {
  const Settings& settings = trial.project.settings;
  const std::int64_t step = trial.checkpoint.step;
  SampleRequest request = sample_request(trial);
  if (!fs::exists(request.adapter)) request.adapter = engine.export_adapter({trial.project, step});
  request.out =
      first_free_path(settings.output.dir / "previews" / concat(settings.output.name, "-try-", step), ".png");
  if (!request.preview.width) request.preview.width = settings.train.resolution;
  if (!request.preview.height) request.preview.height = settings.train.resolution;
  engine.sample(request, channel);
  return {.step = step, .exported = request.out};
}

// Reports the tuned text, and then the base model's.
FinishedEvent write_trial(const Engine& engine, const TrialRequest& trial, Channel& channel) {
  SampleRequest request = sample_request(trial);
  std::optional<QTemporaryDir> scratch;
  // The run may export GGUF, which only llama.cpp reads.
  if (!fs::is_directory(request.adapter) || !is_export(request.adapter)) {
    if (!scratch.emplace().isValid())
      throw RunError("No temporary folder can be made: ", scratch->errorString().toStdString());
    ExportRequest as_peft{trial.project, trial.checkpoint.step, to_path(scratch->filePath("adapter"))};
    as_peft.project.settings.output.format = ExportFormat::peft;
    request.adapter = engine.export_adapter(as_peft);
  }
  engine.sample(request, channel);
  // The adapter stays, since it says whether its prompts are questions.
  request.strength = 0;
  engine.sample(request, channel);
  return {.step = trial.checkpoint.step};
}

}  // namespace

Trial::Trial(const Engine& engine, Progress progress, Ended ended)
    : engine_(engine), progress_(std::move(progress)), ended_(std::move(ended)) {
  poll_.setInterval(100);
  connect(&poll_, &QTimer::timeout, this, &Trial::take_events);
}

void Trial::start(const TrialRequest& request) {
  if (busy()) return;
  result_ = {.step = request.checkpoint.step, .prompt = request.prompt};
  worker_ = std::make_unique<Worker>([this, request](Channel& channel) {
    return (request.medium == Medium::text ? write_trial : draw_trial)(engine_, request, channel);
  });
  poll_.start();
}

void Trial::stop() {
  if (busy()) worker_->channel().send(Command::stop);
}

void Trial::take_events() {
  for (const Event& event : worker_->channel().take_events()) {
    if (const auto* progress = std::get_if<ProgressEvent>(&event)) progress_(*progress);
    if (const auto* written = std::get_if<PreviewEvent>(&event))
      (result_.text ? result_.base_text : result_.text) = written->text;
    if (const auto* finished = std::get_if<FinishedEvent>(&event)) {
      poll_.stop();
      worker_.reset();
      result_.path = finished->exported;
      return ended_(*finished, result_);
    }
  }
}

}  // namespace halftune
