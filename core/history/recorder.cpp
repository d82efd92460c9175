#include "history/recorder.h"

#include <algorithm>
#include <ctime>
#include <set>
#include <thread>

#include "history/backlog.h"
#include "history/database.h"
#include "history/liveness_lock.h"
#include "history/run_writer.h"
#include "project/snapshot.h"
#include "run/output_folder.h"
#include "tensorboard/tensorboard_log.h"

namespace halftune {
namespace {

constexpr auto batching_time = std::chrono::milliseconds(250);
// A lock that is held for less is another run's turn to write.
constexpr auto ordinary_lock_time = std::chrono::seconds(2);

Attempt attempt_of(const TrainRequest& request, Medium medium, std::int64_t job) {
  const OutputSettings& output = request.project.settings.output;
  Attempt attempt;
  attempt.project = request.project.file;
  attempt.settings = snapshot_text(request.project.settings);
  attempt.output_dir = output_key(output.dir);
  attempt.name = output.name;
  attempt.medium = medium;
  attempt.version = HALFTUNE_VERSION;
  attempt.resume = request.resume;
  attempt.found_checkpoints = !OutputFolder{output.dir, output.name}.checkpoint_steps().empty();
  attempt.job = job;
  attempt.owner = LivenessLock::unique_slot();
  attempt.started_at = std::time(nullptr);
  return attempt;
}

// Takes an attempt's events to the database, or to a backlog for as long as the database will not have them.
class Recording {
 public:
  Recording(fs::path file, Attempt attempt, Mailbox<std::string>& warnings)
      : file_(std::move(file)), attempt_(std::move(attempt)), warnings_(warnings), liveness_lock_(file_) {
    liveness_lock_.take(attempt_.owner);
  }

  // Returns false if the database is locked, and likely to be free in a moment.
  bool write(std::vector<Event> events) {
    std::ranges::move(events, std::back_inserter(unwritten_));
    if (unwritten_.empty() && position_.opened) return true;
    const auto began = std::chrono::steady_clock::now();
    try {
      if (!unusable_) {
        write_to_database();
        locked_since_.reset();
        return true;
      }
    } catch (const LockedDatabase& error) {
      locked_since_ = locked_since_.value_or(began);
      problem_ = std::chrono::steady_clock::now() - *locked_since_ < ordinary_lock_time ? "" : error.what();
    } catch (const UnusableDatabase& error) {
      unusable_ = true;
      problem_ = error.what();
    } catch (const std::exception& error) {
      problem_ = error.what();
    }
    write_to_backlog();
    if (problem_.empty()) return false;
    if (reported_.insert(problem_).second) {
      warnings_.post("Training goes on, and is recorded once the history can be written. " + problem_);
    }
    return true;
  }

  // Empty if every event is in the database or the backlog.
  const std::string& loss() const { return loss_; }

 private:
  void write_to_database() {
    if (!database_) database_.emplace(file_, batching_time);
    // A run writes many pages, and could destroy what is left to recover.
    if (!checked_) database_->require_intact();
    checked_ = true;
    // The attempt that this one resumes may be among them.
    catch_up(*database_);
    RecordPosition reached = position_;
    const auto write_events = [&] {
      reached = RunWriter(*database_, attempt_, position_).write(unwritten_, std::time(nullptr));
    };
    backlog_ ? settle_backlog(*database_, backlog_->file(), write_events) : database_->write(write_events);
    position_ = std::move(reached);
    unwritten_.clear();
    backlog_.reset();
    loss_.clear();
  }

  void write_to_backlog() {
    try {
      if (!backlog_) backlog_.emplace(file_, attempt_, position_);
      backlog_->keep(unwritten_);
      loss_.clear();
    } catch (const RunError& error) {
      loss_ = error.what();
    }
  }

  fs::path file_;
  Attempt attempt_;
  Mailbox<std::string>& warnings_;
  LivenessLock liveness_lock_;
  std::optional<Database> database_;
  bool checked_ = false;
  bool unusable_ = false;
  std::optional<std::chrono::steady_clock::time_point> locked_since_;
  RecordPosition position_;
  std::vector<Event> unwritten_;
  std::optional<Backlog> backlog_;
  std::string problem_;
  std::string loss_;
  std::set<std::string> reported_;
};

}  // namespace

struct Recorder::State {
  explicit State(const OutputSettings& output) : tensorboard(output, warnings) {}

  void keep_writing(const TrainRequest& request, Medium medium, const fs::path& file, std::int64_t job) {
    try {
      Recording recording(fs::absolute(file), attempt_of(request, medium, job), warnings);
      for (bool done = false; !done; wait()) {
        std::vector<Event> events;
        const bool last = collect(events);
        done = recording.write(std::move(events)) && last;
      }
      if (!recording.loss().empty()) give_up(recording.loss());
    } catch (const std::exception& error) {
      give_up(error.what());
    }
  }

  // Returns whether these are the last.
  bool collect(std::vector<Event>& events) {
    const std::scoped_lock lock(mutex);
    events = std::exchange(arrived, {});
    urgent = false;
    return ending;
  }

  void wait() {
    std::unique_lock lock(mutex);
    woken.wait_for(lock, batching_time, [&] { return ending || urgent; });
  }

  void give_up(const std::string& cause) {
    warnings.post("This run is missing from the history, wholly or in part. " + cause);
    const std::scoped_lock lock(mutex);
    ending = true;
    arrived.clear();
  }

  Mailbox<std::string> warnings;
  TensorBoardLog tensorboard;

  std::mutex mutex;  // for the three below
  std::vector<Event> arrived;
  bool urgent = false;
  bool ending = false;
  std::condition_variable woken;
  std::thread thread;
};

Recorder::Recorder(const TrainRequest& request, Medium medium, const fs::path& file, std::int64_t job)
    : state_(std::make_unique<State>(request.project.settings.output)) {
  try {
    state_->thread = std::thread(&State::keep_writing, state_.get(), request, medium, file, job);
  } catch (const std::system_error& error) {
    state_->give_up(concat("No thread could be started for it: ", error.what(), "."));
  }
}

Recorder::~Recorder() { finish(); }

void Recorder::record(const Event& event) {
  if (std::holds_alternative<ProgressEvent>(event) || std::holds_alternative<PauseEvent>(event)) return;
  state_->tensorboard.record(event);
  const std::scoped_lock lock(state_->mutex);
  if (state_->ending) return;
  state_->arrived.push_back(event);
  // Steps wait for company, but those before a checkpoint will not be taken again after a kill.
  if (!std::holds_alternative<StepEvent>(event) && !std::holds_alternative<InspectionEvent>(event)) {
    state_->urgent = true;
    state_->woken.notify_one();
  }
}

void Recorder::finish() {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->ending = true;
  }
  state_->woken.notify_one();
  if (state_->thread.joinable()) state_->thread.join();
  state_->tensorboard.finish();
}

std::vector<std::string> Recorder::take_warnings() { return state_->warnings.take(); }

}  // namespace halftune
