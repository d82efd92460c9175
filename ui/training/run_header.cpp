#include "ui/training/run_header.h"

#include <cmath>
#include <numeric>

#include "run/preference_text.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr int progress_parts = 1000;

QString position_text(const RunLog& log) {
  return "step " + readable_count(log.step()) + (log.steps() > 0 ? " of " + readable_count(log.steps()) : "");
}

QString idle_status(const RunLog& log) {
  if (!log.exists()) return "Not trained yet";
  if (log.stored_status == RunStatus::running) return "Training in another program, at " + position_text(log);
  if (log.stored_status == RunStatus::interrupted) return "Interrupted at " + position_text(log);
  if (!log.finished && !log.stored_status) return "Getting ready…";
  const QString outcome = to_qt(log.finished ? name_of(log.finished->status) : name_of(*log.stored_status));
  if (outcome == "completed") return "Finished " + counted(log.step(), "step");
  return capitalised(outcome) + (log.step() == 0 ? " before the first step" : " at " + position_text(log));
}

QString status_text(const RunSession& run) {
  const RunLog& log = run.log();
  const RunState state = run.shown_state();
  if (state == RunState::idle) return idle_status(log);
  if (state == RunState::stopping) return "Saving and stopping…";
  if (const auto& work = run.activity()) {
    return capitalised(to_qt(work->activity)) +
           (work->total > 1 ? ": " + readable_count(work->done) + " of " + readable_count(work->total) : "…");
  }
  if (state == RunState::preparing) return "Getting ready…";
  if (state == RunState::pausing) return "Pausing after this step…";
  if (state == RunState::paused) return "Paused at " + position_text(log);
  const auto seconds = run.log().seconds_per_step();
  const auto left = static_cast<double>(log.steps() - log.step());
  return capitalised(position_text(log)) +
         (seconds ? ", about " + readable_duration(*seconds * left) + " left" : "");
}

// Empty for a run that release 0.1.0 recorded.
QString epoch_text(const RunLog& log) {
  const std::int64_t length = log.started ? log.started->steps_per_epoch : 0;
  if (length == 0) return {};
  const auto epoch_of = [&](std::int64_t step) { return readable_count((step + length - 1) / length); };
  return "Epoch " + epoch_of(log.step()) + " of " + epoch_of(log.steps());
}

QString figures_text(const RunLog& log) {
  const auto seconds = log.seconds_per_step();
  if (!seconds) return {};
  const QString speed =
      *seconds < 1 ? readable_number(1 / *seconds) + " steps/s" : readable_number(*seconds) + " s/step";
  const QString memory = (log.memory.on_accelerator ? "VRAM " : "RAM ") +
                         to_qt(readable_bytes(log.memory.reserved)) + " at this step";
  const double elapsed = std::reduce(log.metrics.seconds.begin(), log.metrics.seconds.end());
  QStringList figures{epoch_text(log), readable_duration(elapsed) + " elapsed",
                      "Smoothed loss " + readable_number(log.metrics.smoothed_loss.back())};
  figures.removeAll(QString());
  const double win_rate = log.metrics.smoothed_win_percent.back() / 100;
  figures << (std::isnan(win_rate) ? speed
                                   : to_qt(preference_text(log.metrics.smoothed_margin.back(), win_rate)));
  if (const auto tokens = log.tokens_per_second()) figures << readable_number(*tokens) + " tokens/s";
  if (log.started && log.started->processes > 1)
    figures << readable_count(log.started->processes) + " processes";
  return (figures << memory).join("  ·  ");
}

int progress_of(const RunSession& run) {
  const auto& work = run.activity();
  const bool preparing = run.state() == RunState::preparing && work;
  const std::int64_t done = preparing ? work->done : run.log().step();
  const std::int64_t total = preparing ? work->total : run.log().steps();
  return total > 0 ? static_cast<int>(done * progress_parts / total) : 0;
}

}  // namespace

RunHeader::RunHeader(Studio& studio, const RunControls& controls)
    : studio_(studio),
      controls_(controls),
      start_(action_button(controls.start)),
      own_run_(button({}, "arrow-left",
                      [&studio] { studio.open_project(studio.document.project().file, [] {}); })),
      job_(button("Watch the queue's job", "list-task", [&studio] {
        if (const QueuedJob* job = studio.job_out_of_view()) studio.open_job(*job);
      })) {
  figures_->setToolTip(plain_tooltip(
      "The elapsed time is that of all steps, without previews and pauses. The loss, and any "
      "margin, are the means of the last 50 steps. The memory is what the program holds at this "
      "step, while Settings forecasts the peak of the whole run."));
  progress_->setRange(0, progress_parts);
  progress_->setTextVisible(false);
  progress_->setAccessibleName("Progress");
  status_->setAccessibleName("Status");
  setLayout(column({row({{name_, 1},
                         job_,
                         own_run_,
                         action_button(controls.save),
                         action_button(controls.preview),
                         action_button(controls.pause),
                         start_,
                         primary_action_button(controls.resume, "skip-end-fill"),
                         action_button(controls.stop)}),
                    row({{status_, 1}, figures_}), progress_},
                   6));
}

void RunHeader::refresh() {
  const RunLog& log = studio_.run.log();
  const QString name = to_qt((log.exists() ? log.project : studio_.document.project()).settings.output.name);
  const bool foreign = studio_.document.is_open() && !studio_.shows_own_run();
  name_->set_text(foreign ? name + ", of the project " + project_title(log.project.file) : name);
  own_run_->setVisible((foreign || (studio_.shows_own_run() && studio_.shows_chosen_run())) &&
                       !studio_.run.active());
  own_run_->setText(foreign ? "Back to " + project_title(studio_.document.project().file) : "Newest run");
  job_->setVisible(studio_.job_out_of_view() != nullptr && !studio_.run.active());

  status_->setText(status_text(studio_.run));
  figures_->setText(figures_text(log));
  progress_->setValue(progress_of(studio_.run));
  // One button leads.
  const bool leads = !controls_.resume->isVisible();
  if (start_->property("look").toString() == (leads ? "primary" : "")) return;
  set_look(start_, leads ? "primary" : "");
  start_->setIcon(themed_icon("play-fill", leads ? &Colours::on_accent : &Colours::text));
}

}  // namespace halftune
