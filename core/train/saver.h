#pragma once

#include <chrono>
#include <optional>

#include "run/output_folder.h"
#include "run/run_folder.h"
#include "train/checkpoint.h"
#include "train/pauses.h"
#include "train/stepper.h"

namespace halftune {

// Deletes old checkpoints, once that of `step` is saved: interim ones, and others beyond the last `keep`. The
// newest two and the best step's always stay, as do all exports and a lasting checkpoint whose export is
// missing.
void prune_checkpoints(const OutputFolder& output, std::int64_t step, std::optional<std::int64_t> keep,
                       Milestones& milestones);

struct SaveOptions {
  OutputFolder output;
  std::chrono::duration<double> longest_unsaved = std::chrono::minutes(15);
  std::optional<std::int64_t> keep;  // unset: all
  nlohmann::json run;                // goes into each checkpoint
  bool exports_average = true;
  FolderLock* lock = nullptr;  // of the output folder
};

// Writes a run's checkpoints and exports. While a checkpoint cannot be written, or an export finds no room,
// the run is paused. Such a save fails only if the run is stopped meanwhile.
class Saver {
 public:
  Saver(const SaveOptions& options, const Task& task, Stepper& stepper, Milestones& milestones,
        RunFolder& folder, Pauses& pauses, Channel& channel)
      : options_(options),
        task_(task),
        stepper_(stepper),
        milestones_(milestones),
        folder_(folder),
        pauses_(pauses),
        channel_(channel) {}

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

  // Throws RunError.
  void save() { write(/*interim=*/false); }

  // Makes an interim checkpoint if the output folder was deleted, or if there would otherwise be none for too
  // long, once that much more has passed.
  void save_by_the_clock(std::chrono::duration<double> ahead);

  // Whether it would, or the folder has been deleted.
  bool is_due_by_the_clock(std::chrono::duration<double> ahead) const;

  // Under the run's own name. Throws RunError or InputError.
  fs::path export_result();

  // Of a saved step. One that is missing is made from the step's checkpoint. Empty if that fails.
  fs::path export_of(std::int64_t saved);

 private:
  std::int64_t step() const { return stepper_.progress().step; }
  const NamedTensors& result() const { return stepper_.values(options_.exports_average); }
  // Returns whether the output folder was deleted.
  bool note_deletion();
  void write(bool interim);
  void try_to_write(bool interim);
  fs::path write_export(const NamedTensors& values, const fs::path& file, std::int64_t saved);
  // Empty, with a warning, if it fails.
  fs::path try_to_export(const fs::path& file);

  const SaveOptions& options_;
  const Task& task_;
  Stepper& stepper_;
  Milestones& milestones_;
  RunFolder& folder_;
  Pauses& pauses_;
  Channel& channel_;
  std::int64_t saved_step_ = 0;
  std::int64_t exported_step_ = 0;
  std::chrono::steady_clock::time_point last_attempt_ = std::chrono::steady_clock::now();
};

}  // namespace halftune
