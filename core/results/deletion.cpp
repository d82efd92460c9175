#include "results/deletion.h"

#include <algorithm>

#include "base/folder_lock.h"
#include "history/queue.h"
#include "project/schema.h"
#include "results/kept_tries.h"

namespace halftune {
namespace {

fs::path resolved(const fs::path& path) {
  std::error_code unknown;
  const fs::path real = fs::weakly_canonical(path, unknown);
  return unknown ? path : real;
}

// The runs that are training, and the jobs that have yet to end.
class Unfinished {
 public:
  Unfinished(const History& history, const fs::path& database) {
    for (const StoredRun& run : history.runs()) {
      if (run.status == RunStatus::running) add(run.project.settings, run.id, /*is_live=*/true);
    }
    const Queue queue(database);
    for (const QueuedJob& job : queue.jobs()) {
      if (job.status != JobStatus::waiting && job.status != JobStatus::running) continue;
      try {
        add(queue.request(job.id).project.settings, job.run, job.status == JobStatus::running);
      } catch (const InputError&) {
        continue;  // It will fail before it reads anything.
      }
    }
  }

  void require_idle(const StoredRun& run) const {
    for (const Work& work : all_) {
      if (work.run != run.id) continue;
      throw InputError(run.name(), work.is_live ? " is training. Stop it first."
                                                : " waits in the queue to be resumed. Remove its job first.");
    }
    // A resume is in the history only once its model has loaded, but holds its folder from the beginning.
    const fs::path folder = resolved(run.project.settings.output.dir);
    const bool is_anothers = std::ranges::any_of(all_, [&](const Work& work) {
      return work.is_live && work.folder == folder && work.name != run.name();
    });
    if (is_anothers || !fs::is_directory(folder)) return;
    try {
      const FolderLock probe(folder);
    } catch (const InputError&) {
      throw InputError(folder.string(), ": a run is using this folder. Wait for it, or stop it first.");
    }
  }

  void require_unread(const std::vector<fs::path>& files) const {
    if (inputs_.empty()) return;
    for (const fs::path& file : files) {
      const fs::path real = resolved(file);
      for (const auto& [input, reader] : inputs_) {
        if (real != input && !lies_inside(real, input)) continue;
        throw InputError(file.string(), ": is an input of ", reader,
                         ", which has yet to finish. Wait for it, or remove it from the queue.");
      }
    }
  }

 private:
  struct Work {
    fs::path folder;
    std::string name;
    std::int64_t run = 0;
    bool is_live = false;
  };

  void add(const Settings& settings, std::int64_t run, bool is_live) {
    const fs::path folder = resolved(settings.output.dir);
    all_.push_back({folder, settings.output.name, run, is_live});
    for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
      const SettingValue value = setting.read(settings, dataset);
      const auto* path = std::get_if<std::string>(&value);
      if (setting.field.kind != SettingKind::path || path == nullptr || path->empty()) return;
      // A dataset may hold the output folder, and reads nothing of it.
      const fs::path input = resolved(*path);
      if (input != folder && !lies_inside(folder, input)) inputs_.emplace(input, settings.output.name);
    });
  }

  std::vector<Work> all_;
  std::map<fs::path, std::string> inputs_;  // with the name of one that reads it
};

// A folder goes once it is empty, but not those that all runs share.
void delete_from(const fs::path& output_dir, const std::vector<fs::path>& files) {
  for (const fs::path& file : files) {
    delete_file(file);
    std::error_code not_empty;
    for (fs::path folder = file.parent_path(); lies_inside(folder, output_dir);
         folder = folder.parent_path()) {
      const bool is_shared = folder == output_dir / "checkpoints" || folder == output_dir / "previews";
      if (is_shared || fs::is_symlink(folder, not_empty) || !fs::remove(folder, not_empty)) break;
    }
  }
}

}  // namespace

void delete_runs(const std::vector<std::int64_t>& ids, Deleting what, const fs::path& database) {
  History history(database);
  const Unfinished unfinished(history, database);
  // All are listed first: with a record gone, an earlier one of its name would seem to own its files.
  std::vector<std::pair<StoredRun, std::vector<fs::path>>> doomed;
  for (const std::int64_t id : ids) {
    auto& [run, files] = doomed.emplace_back(history.run(id), std::vector<fs::path>());
    unfinished.require_idle(run);
    if (what == Deleting::with_files) files = run_files(history, run).all().files;
    unfinished.require_unread(files);
  }
  for (const auto& [run, files] : doomed) {
    delete_from(run.project.settings.output.dir, files);
    history.remove(run.id);
  }
}

std::int64_t step_to_resume_from(const StoredRun& run, const RunFiles& files) {
  return run.status == RunStatus::completed || files.steps.empty() ? 0 : files.steps.rbegin()->first;
}

void delete_steps(std::int64_t id, const std::vector<std::int64_t>& steps, const fs::path& database) {
  History history(database);
  const StoredRun run = history.run(id);
  const Unfinished unfinished(history, database);
  unfinished.require_idle(run);
  const RunFiles files = run_files(history, run);
  for (const std::int64_t step : steps) {
    if (!files.steps.contains(step))
      throw InputError(run.project.settings.output.dir.string(), ": has no step ", step, " of this run.");
    if (step == step_to_resume_from(run, files)) {
      throw InputError("Step ", step, " is the one from which ", run.name(),
                       " resumes. To be rid of it, delete the run.");
    }
    unfinished.require_unread(files.steps.at(step).files);
  }
  for (const std::int64_t step : steps) {
    delete_from(run.project.settings.output.dir, files.steps.at(step).files);
    history.forget_checkpoint(id, step);
    if (step == files.pick) KeptTries(run.project.settings.output, "").set_pick(0);
  }
}

}  // namespace halftune
