#pragma once

#include <chrono>
#include <optional>

#include "run/output_folder.h"
#include "train/stepper.h"

namespace halftune {

struct SaveOptions {
  OutputFolder output;
  std::chrono::duration<double> longest_unsaved = std::chrono::minutes(15);
  std::optional<std::int64_t> keep;  // unset: all
  nlohmann::json run;                // goes into each checkpoint
  bool exports_average = true;
};

// Writes a run's checkpoints and the exports that go with them.
class Saver {
 public:
  Saver(const SaveOptions& options, const Task& task, const Stepper& stepper, Milestones& milestones,
        Channel& channel)
      : options_(options), task_(task), stepper_(stepper), milestones_(milestones), channel_(channel) {}

  // The present state is that of a checkpoint on disk.
  void note_restored();

  // What is on disk no longer tells of the present state.
  void note_changed() { saved_step_ = exported_step_ = -1; }

  // Of a step whose lasting checkpoint is on disk.
  bool lacks_export() const {
    return exported_step_ != step() && !milestones_.interim_steps.contains(step());
  }

  // A failure is a warning.
  void try_to_save() { try_to_write(/*interim=*/false); }

  // Makes an interim checkpoint if there would otherwise be none for too long, once that much more has
  // passed.
  void save_by_the_clock(std::chrono::duration<double> ahead);

  // Throws RunError, or holds the run while the channel asks for that.
  void save_before_ending();

 private:
  std::int64_t step() const { return stepper_.progress().step; }
  void write(bool interim);
  // Returns why it failed, if it did.
  std::string export_step() const;
  void try_to_write(bool interim);

  const SaveOptions& options_;
  const Task& task_;
  const Stepper& stepper_;
  Milestones& milestones_;
  Channel& channel_;
  std::int64_t saved_step_ = 0;
  std::int64_t exported_step_ = 0;
  std::chrono::steady_clock::time_point last_attempt_ = std::chrono::steady_clock::now();
};

}  // namespace halftune
