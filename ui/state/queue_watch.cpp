#include "ui/state/queue_watch.h"

#include <QProcess>
#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr int runner_patience_milliseconds = 30'000;

void launch_runner() {
  QProcess runner;
  runner.setProgram(to_qt(installation_folder() / "bin/halftune"));
  runner.setArguments({"queue", "run"});
  runner.setStandardInputFile(QProcess::nullDevice());
  runner.setStandardOutputFile(QProcess::nullDevice());
  runner.setStandardErrorFile(QProcess::nullDevice());
  if (!runner.startDetached()) {
    throw RunError(runner.program().toStdString(), ": cannot be started. Install Halftune again.");
  }
}

}  // namespace

QueueWatch::QueueWatch(Notices& notices) : notices_(notices) {
  poll_.setSingleShot(true);
  connect(&poll_, &QTimer::timeout, this, &QueueWatch::refresh);
  refresh();
}

const QueuedJob* QueueWatch::running_job() const {
  const auto found = std::ranges::find(jobs_, JobStatus::running, &QueuedJob::status);
  return found == jobs_.end() ? nullptr : &*found;
}

void QueueWatch::refresh() {
  database_.append(
      [] {
        const Queue queue;
        const bool has_runner = queue.has_runner();
        return std::pair(queue.jobs(), has_runner);
      },
      [this](std::pair<std::vector<QueuedJob>, bool> state) { take(std::move(state.first), state.second); },
      [this](const QString& problem) {
        problem_ = problem;
        poll_.start(10'000);
        Q_EMIT changed();
      });
}

void QueueWatch::take(std::vector<QueuedJob> jobs, bool has_runner) {
  const bool was_running = running();
  jobs_ = std::move(jobs);
  has_runner_ = has_runner;
  problem_.clear();
  // The runner may take its first job between the two readings.
  const bool has_work =
      running_job() != nullptr || std::ranges::count(jobs_, JobStatus::waiting, &QueuedJob::status) > 0;
  if (has_runner || !has_work) starting_ = false;
  if (starting_ && since_started_.hasExpired(runner_patience_milliseconds)) {
    starting_ = false;
    notices_.post({.topic = queue_topic,
                   .text = "The queue did not start. Run “halftune queue run” in a terminal to see why."});
  }
  poll_.start(running() ? 1000 : 5000);
  Q_EMIT changed();
  if (was_running && !running()) Q_EMIT runner_ended();
}

void QueueWatch::change(const std::function<void(Queue&)>& work, const std::function<void()>& done) {
  database_.append(
      [work] {
        Queue queue;
        work(queue);
      },
      [this, done] {
        notices_.withdraw(queue_topic);
        if (done) done();
        refresh();
      },
      [this](const QString& problem) {
        starting_ = false;
        notices_.post({.topic = queue_topic, .text = problem});
        refresh();
      });
}

void QueueWatch::start_runner() {
  starting_ = true;
  since_started_.start();
  change([](Queue&) { launch_runner(); });
  Q_EMIT changed();
}

}  // namespace halftune
