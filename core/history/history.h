#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "run/engine.h"

namespace halftune {

class Database;

// $XDG_DATA_HOME/halftune/history.sqlite
fs::path history_file();

// Interrupted: it was running, and its process has died.
enum class RunStatus { running, completed, stopped, failed, interrupted };
constexpr auto spellings(RunStatus) {
  return spelled("running", "completed", "stopped", "failed", "interrupted");
}

// One run, over all the times that it was resumed.
struct StoredRun {
  std::int64_t id = 0;
  Project project;  // the settings with which it last started
  Medium medium = Medium::images;
  RunStatus status = RunStatus::running;
  std::int64_t started_at = 0;  // Unix time
  std::int64_t updated_at = 0;
  std::int64_t step = 0;
  std::int64_t steps = 0;      // 0: it ended before training began
  double seconds = 0;          // in its steps
  std::optional<double> loss;  // the mean of its last finite ones
  // Of a language model: at its last validation, and over its last steps.
  std::optional<double> perplexity;
  std::optional<double> tokens_per_second;
  // Of preference tuning, at its last validation.
  std::optional<double> margin;
  std::optional<double> win_rate;
  std::optional<double> likeness;   // the highest mean of one step's previews, after step 0
  std::int64_t suggested_step = 0;  // 0: none
  std::string exported;
  std::string error;
  std::string note;
  std::string model_fingerprint;
  std::string data_fingerprint;
  std::map<std::string, std::string> versions;  // halftune, libtorch

  const std::string& name() const { return project.settings.output.name; }
  bool can_resume() const { return status != RunStatus::running && status != RunStatus::completed; }
};

// What a list of runs shows of each one's events.
struct RunOutline {
  std::string preview;                  // the first image of its newest previews; empty: none
  std::optional<ValidationEvent> best;  // that of its best step
};

// "2", or "1 (2 at the start)". Empty for a run that only ever had one.
std::string processes_text(const StartedEvent& start);

// Reads and annotates past runs. Use each object on one thread. Everything throws RunError for a database
// that is locked, damaged or from a later release, and InputError for an unknown id.
class History {
 public:
  explicit History(const fs::path& file = history_file());
  ~History();

  // Newest first. Each word of `search` must occur in the name, note, status, project path or settings.
  std::vector<StoredRun> runs(std::string_view search = {}) const;
  StoredRun run(std::int64_t id) const;
  // By id, for every run.
  std::map<std::int64_t, RunOutline> outlines() const;
  // How it last started. Empty for one that ended before training.
  StartedEvent start(std::int64_t id) const;

  // The run's events as if it had never been stopped, without progress and pauses: one StartedEvent first,
  // each step once and in order, and a FinishedEvent last if it has ended.
  // An interrupted run has no FinishedEvent, and one that ended before training has an empty StartedEvent.
  void replay(std::int64_t id, const std::function<void(const Event&)>& receive) const;

  // The stored settings, checked, for `Engine::train`. Throws InputError for a run that is running or
  // completed, or whose output has gone or is now another run's.
  TrainRequest resume_request(std::int64_t id) const;

  // The same from the beginning, under a name that has no results yet. It accumulates what several processes
  // shared.
  TrainRequest rerun_request(std::int64_t id) const;

  void annotate(std::int64_t id, const std::string& note);

  // Only then can the files under its name be its own.
  bool trained_last_under_its_name(std::int64_t id) const;

  // These two touch no file: see results/deletion.h. The run's jobs go with it.
  void remove(std::int64_t id);
  void forget_checkpoint(std::int64_t id, std::int64_t step);

  // One row for each step, written atomically.
  void export_csv(std::int64_t id, const fs::path& out) const;

 private:
  std::unique_ptr<Database> database_;
};

struct SettingDifference {
  std::string key;
  std::vector<std::string> values;  // one for each run, as in a project file, or "(none)"
};

// The settings on which the runs do not all agree, in the order of the schema. Those that apply to none of
// the runs are left out.
std::vector<SettingDifference> differing_settings(const std::vector<StoredRun>& runs);

}  // namespace halftune
