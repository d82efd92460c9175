#include "history/recorder.h"

#include <ctime>
#include <set>
#include <thread>

#include "history/presence.h"
#include "history/run_writer.h"
#include "tensorboard/tensorboard_log.h"

namespace halftune {
namespace {

constexpr auto batching_time = std::chrono::milliseconds(250);
constexpr auto retry_time = std::chrono::seconds(1);

// All that recording holds open.
struct Recording {
  Recording(const fs::path& file, const TrainRequest& request, Medium medium, std::int64_t started_at)
      : database(file), presence(file), writer(database, request, medium, slot, started_at) {
    // A run writes many pages, and could destroy what is left to recover.
    database.require_intact();
    presence.take(slot);
  }

  std::int64_t slot = Presence::unique_slot();
  Database database;
  Presence presence;
  RunWriter writer;
};

}  // namespace

struct Recorder::State {
  State(TrainRequest train_request, Medium run_medium, fs::path database_file)
      : request(std::move(train_request)), medium(run_medium), file(std::move(database_file)) {}

  void keep_writing() {
    std::optional<Recording> recording;
    std::vector<Event> backlog;
    for (bool due = true, last = false; !last;) {
      last = collect(backlog);
      if (due || !backlog.empty()) {
        try {
          if (!recording) recording.emplace(file, request, medium, started_at);
          recording->writer.write(backlog);
          backlog.clear();
          due = false;
        } catch (const UnusableDatabase& error) {
          return give_up(error.what());
        } catch (const std::exception& error) {
          if (last) return give_up(error.what());
          warn_once(
              concat("Training goes on, and is recorded once the history can be written. ", error.what()));
          due = true;
        }
      }
      wait(due);
    }
  }

  // Returns whether these are the last.
  bool collect(std::vector<Event>& backlog) {
    const std::scoped_lock lock(mutex);
    std::ranges::move(arrived, std::back_inserter(backlog));
    arrived.clear();
    urgent = false;
    return ending;
  }

  void wait(bool after_failure) {
    std::unique_lock lock(mutex);
    woken.wait_for(lock, after_failure ? retry_time : batching_time,
                   [&] { return ending || (urgent && !after_failure); });
  }

  void give_up(const std::string& cause) {
    warn_once("This run is missing from the history, wholly or in part. " + cause);
    const std::scoped_lock lock(mutex);
    ending = true;
    arrived.clear();
  }

  void warn_once(const std::string& message) {
    if (reported.insert(message).second) warnings.post(message);
  }

  const TrainRequest request;
  const Medium medium;
  const fs::path file;
  const std::int64_t started_at = std::time(nullptr);
  Mailbox<std::string> warnings;
  std::set<std::string> reported;
  TensorBoardLog tensorboard{request.project.settings.output, warnings};

  std::mutex mutex;  // for the three below
  std::vector<Event> arrived;
  bool urgent = false;
  bool ending = false;
  std::condition_variable woken;
  std::thread thread;
};

Recorder::Recorder(const TrainRequest& request, Medium medium, const fs::path& file)
    : state_(std::make_unique<State>(request, medium, file)) {
  try {
    state_->thread = std::thread(&State::keep_writing, state_.get());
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
