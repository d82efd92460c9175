#include "train/saver.h"

#include <algorithm>

#include "device/device.h"

namespace halftune {

void prune_checkpoints(const OutputFolder& output, std::int64_t step, std::optional<std::int64_t> keep,
                       Milestones& milestones) {
  std::vector<std::int64_t> steps = output.checkpoint_steps();
  // A later one was given up by a rescue, and must not take a good one's place.
  std::erase_if(steps, [&](std::int64_t saved) { return saved > step; });
  std::ranges::reverse(steps);
  std::int64_t seen = 0;
  std::int64_t lasting = 0;
  for (const std::int64_t saved : steps) {
    std::error_code failure;
    const bool spare = milestones.interim_steps.contains(saved) ||
                       (++lasting > keep.value_or(INT64_MAX) && is_whole_export(output.step_export(saved)));
    if (++seen > 2 && spare && saved != milestones.best_step()) fs::remove(output.checkpoint(saved), failure);
  }
  std::erase_if(milestones.interim_steps, [&](std::int64_t saved) {
    std::error_code unknown;
    return !fs::exists(output.checkpoint(saved), unknown);
  });
}

void Saver::note_restored() {
  saved_step_ = step();
  const bool exported =
      !milestones_.interim_steps.contains(step()) && is_whole_export(folder_.files().step_export(step()));
  exported_step_ = exported ? step() : -1;
}

bool Saver::note_deletion() {
  if (!folder_.take_deletion()) return false;
  note_changed();
  // A step that nobody can have any more is not the best.
  std::erase_if(milestones_.validation_losses,
                [&](const auto& entry) { return entry.first != 0 && entry.first != step(); });
  return true;
}

// The checkpoint comes first, since an export can be made from it. Either is worth having without the other.
void Saver::write(bool interim) {
  note_deletion();
  const OutputFolder& files = folder_.files();
  std::error_code absent;
  if (!fs::exists(files.checkpoint(step()), absent)) note_changed();
  if (step() == 0 || (interim ? saved_step_ : exported_step_) == step()) return;
  // A save may need some of the GPU's memory, and must not fail for the graphs' sake.
  stepper_.release_graphs();
  if (interim) {
    milestones_.interim_steps.insert(step());
  } else {
    milestones_.interim_steps.erase(step());
  }
  // Before the checkpoint, which would make a file of that name look like this run's.
  const fs::path exported = interim ? fs::path() : files.step_export(step());
  CheckpointEvent event{.step = step(), .interim = interim};
  const std::string problem = pauses_.wait_out([&]() -> std::string {
    try {
      event.path = folder_.write(files.checkpoint(step()), [&](const fs::path& file) {
        with_plain_errors([&] { stepper_.save(file, options_.run, milestones_); });
      });
      return {};
    } catch (const RunError& error) {
      return concat("Step ", step(), " could not be saved. ", error.what());
    }
  });
  last_attempt_ = std::chrono::steady_clock::now();
  if (!interim) event.exported = try_to_export(exported);
  if (!problem.empty()) throw RunError(problem);
  saved_step_ = step();
  if (!interim) exported_step_ = step();
  prune_checkpoints(files, step(), options_.keep, milestones_);
  channel_.report(event);
}

void Saver::try_to_write(bool interim) {
  try {
    write(interim);
  } catch (const RunError& error) {
    channel_.warn(error.what());
  }
}

bool Saver::is_due_by_the_clock(std::chrono::duration<double> ahead) const {
  return folder_.was_deleted() ||
         std::chrono::steady_clock::now() - last_attempt_ + ahead >= options_.longest_unsaved;
}

void Saver::save_by_the_clock(std::chrono::duration<double> ahead) {
  if (note_deletion() || is_due_by_the_clock(ahead)) try_to_write(/*interim=*/true);
}

fs::path Saver::write_export(const NamedTensors& values, const fs::path& file, std::int64_t saved) {
  fs::path written;
  const std::string problem = pauses_.wait_out([&]() -> std::string {
    try {
      written = folder_.write(file, [&](const fs::path& path) {
        with_plain_errors([&] { task_.export_to(values, path, saved); });
      });
      return {};
    } catch (const DiskFull& error) {
      return concat("Step ", saved, " could not be exported. ", error.what());
    }
  });
  if (!problem.empty()) throw RunError(problem);
  return written;
}

fs::path Saver::try_to_export(const fs::path& file) try {
  return write_export(result(), file, step());
} catch (const std::runtime_error& error) {
  channel_.warn(error.what());
  return {};
}

fs::path Saver::export_result() {
  const OutputFolder& files = folder_.files();
  const fs::path written = write_export(result(), files.final_export(), step());
  if (const fs::path usual = files.usual_final_export().filename(); written.filename() != usual) {
    channel_.warn(concat(usual.string(), " is not this run's and stays as it is, so the result is named ",
                         written.filename().string(), "."));
  }
  return written;
}

fs::path Saver::export_of(std::int64_t saved) try {
  const OutputFolder& files = folder_.files();
  const fs::path file = files.step_export(saved);
  if (is_whole_export(file)) return folder_.shown(file);
  const Checkpoint checkpoint = read_checkpoint(folder_.shown(files.checkpoint(saved)));
  const bool averaged = options_.exports_average && !checkpoint.ema.empty();
  NamedTensors values;
  for (const auto& [name, stored] : averaged ? checkpoint.ema : checkpoint.trainables)
    values[name] = view_of(stored);
  return write_export(values, file, saved);
} catch (const std::runtime_error& error) {
  channel_.warn(concat("Step ", saved, " has no export. ", error.what()));
  return {};
}

}  // namespace halftune
