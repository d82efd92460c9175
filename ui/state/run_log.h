#pragma once

#include "history/history.h"
#include "history/remote_control.h"
#include "run/output_folder.h"

namespace halftune {

// One entry for each step, in columns that charts read in place.
struct Metrics {
  std::vector<double> step;
  std::vector<double> loss;
  std::vector<double> smoothed_loss;  // its last is the loss that the history lists
  std::vector<double> scale;
  std::vector<double> gradient_norm;
  std::vector<double> learning_rate;
  std::vector<double> seconds;
  std::vector<double> tokens_per_second;  // NaN for images
  // These four are NaN but for preference pairs.
  std::vector<double> margin;
  std::vector<double> smoothed_margin;
  std::vector<double> win_percent;
  std::vector<double> smoothed_win_percent;
  std::vector<double> allocated_gib;
  std::vector<double> reserved_gib;
  std::vector<double> total_gib;
};

struct SkippedSteps {
  std::vector<double> step;
  std::vector<double> scale;
};

struct Validations {
  std::vector<double> step;
  std::vector<double> loss;
  std::vector<double> perplexity;  // NaN for images and preference pairs
  std::vector<double> margin;      // these two are NaN but for pairs
  std::vector<double> win_percent;
  std::int64_t best_step = 0;  // 0: none
};

// The mean over each step's previews. The second pair has only the steps with a copy among them.
struct Likenesses {
  std::vector<double> step;
  std::vector<double> mean;
  std::vector<double> copy_step;
  std::vector<double> copy_mean;
};

struct TimestepLoss {
  std::int64_t step = 0;
  float timestep = 0;
  float loss = 0;
};

struct LogLine {
  std::string text;
  bool is_warning = false;
};

// All that the window shows of a run, gathered from its events, whether they are live or stored.
struct RunLog {
  Project project;
  Medium medium = Medium::images;
  std::optional<StartedEvent> started;
  std::optional<FinishedEvent> finished;
  std::vector<ModuleState> modules;
  Metrics metrics;
  MemoryUse memory;
  SkippedSteps skipped;
  std::vector<TimestepLoss> examples;
  std::vector<InspectionEvent> inspections;
  std::map<std::int64_t, std::vector<PreviewEvent>> previews;
  std::map<std::int64_t, CheckpointEvent> checkpoints;  // but no interim ones
  std::int64_t saved_step = 0;                          // from which a resume would go on
  Validations validations;
  Likenesses likeness;
  std::optional<Suggestion> suggestion;  // the newest
  SourceLossesEvent source_losses;       // the newest
  std::vector<LogLine> lines;
  std::optional<RunStatus> stored_status;  // of a run that this window is not training
  std::optional<std::int64_t> stored_id;
  RemoteState remote = RemoteState::unreachable;  // of a run in another program
  std::int64_t as_of = 0;                         // Unix time

  void add(const Event& event);

  bool exists() const { return !project.file.empty(); }
  bool has_pairs() const { return project.settings.task == TaskKind::dpo; }
  OutputFolder output() const { return output_folder(project.settings, medium); }
  std::int64_t step() const;
  std::int64_t steps() const { return started ? started->steps : 0; }
  // The mean of the last few. Unset before the first.
  std::optional<double> seconds_per_step() const;
  std::optional<double> tokens_per_second() const;
};

// These read the disk.
RunLog stored_log(const History& history, std::int64_t id);

// The project's newest run. For one that the history lacks, its files say what they can.
RunLog latest_log(const Project& project, Medium medium);

// The same, if the history has heard of it after that time.
std::optional<RunLog> log_newer_than(const Project& project, std::int64_t time);

}  // namespace halftune
