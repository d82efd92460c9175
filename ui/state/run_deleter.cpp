#include "ui/state/run_deleter.h"

#include <algorithm>

#include "ui/common/text.h"
#include "ui/state/step_dialog.h"

namespace halftune {
namespace {

constexpr const char* deletion_topic = "deletion";

bool has_same_output(const OutputSettings& one, const OutputSettings& other) {
  return one.dir == other.dir && one.name == other.name;
}

StoredRun run_with_output(const History& history, const OutputSettings& output) {
  for (const StoredRun& run : history.runs()) {
    if (run.steps > 0 && has_same_output(run.project.settings.output, output)) return run;
  }
  throw InputError("This run is not in the history, so its files are not known. Delete them in its folder.");
}

// What a deletion leaves the window to show, also where it failed half-way.
struct Aftermath {
  QString problem;
  std::optional<RunLog> log;
};

Aftermath attempt_deletion(const std::function<void()>& work) try {
  work();
  return {};
} catch (const std::runtime_error& error) {
  return {error.what()};
}

}  // namespace

RunDeleter::RunDeleter(Studio& studio, QWidget* parent, std::function<void()> deleted)
    : studio_(studio), parent_(parent), deleted_(std::move(deleted)) {}

void RunDeleter::announce(Mood mood, const QString& text) {
  studio_.notices.post({deletion_topic, mood, text});
}

// A run that this window has just trained has no number.
bool RunDeleter::is_in_view(const StoredRun& run) const {
  const RunLog& log = studio_.run.log();
  if (studio_.run.active() || !log.exists()) return false;
  return log.stored_id ? log.stored_id == run.id
                       : has_same_output(log.project.settings.output, run.project.settings.output);
}

void RunDeleter::offer_runs(const std::vector<std::int64_t>& ids) {
  reader_.replace(
      [ids] {
        const History history;
        std::pair<std::vector<StoredRun>, FileSet> found;
        for (const std::int64_t id : ids)
          found.second.add(run_files(history, found.first.emplace_back(history.run(id))).all());
        return found;
      },
      [this](const auto& found) { confirm_runs(found.first, found.second); },
      [this](const QString& problem) { announce(Mood::error, problem); });
}

void RunDeleter::confirm_runs(const std::vector<StoredRun>& runs, const FileSet& files) {
  const bool single = runs.size() == 1;
  std::vector<std::string> names;
  names.reserve(runs.size());
  for (const StoredRun& run : runs) names.push_back(run.name());
  QString detail = single ? "Its settings, charts and note leave the history. "
                          : to_qt(first_few(names)) + " leave the history, with their charts and notes. ";
  std::vector<Choice> choices{
      {"Cancel", {}}, {"Remove from history", [=, this] { remove_runs(runs, Deleting::record_only); }}};
  if (files.files.empty()) {
    detail += "No file is deleted.";
  } else {
    detail += "The checkpoints, previews and exports, the finished one too, are " +
              counted(std::ssize(files.files), "file") + " of " + to_qt(readable_bytes(files.bytes)) +
              (single ? " in " + readable_path(runs.front().project.settings.output.dir) : "") +
              ". The project, the dataset and any copies stay.";
    choices.push_back({"Delete the files too", [=, this] { remove_runs(runs, Deleting::with_files); }});
  }
  ask(parent_, "Delete " + (single ? to_qt(names.front()) : counted(std::ssize(runs), "run")) + '?',
      detail + " This cannot be undone.", choices);
}

// With the other edits, which closing the window waits for.
void RunDeleter::remove_runs(const std::vector<StoredRun>& runs, Deleting what) {
  std::vector<std::int64_t> ids;
  ids.reserve(runs.size());
  for (const StoredRun& run : runs) ids.push_back(run.id);
  studio_.edits.writer.append(
      [ids, what] { return attempt_deletion([&] { delete_runs(ids, what); }); },
      [this, runs, what](const Aftermath& after) {
        if (deleted_) deleted_();
        studio_.queue.refresh();
        if (!after.problem.isEmpty()) return announce(Mood::error, after.problem);
        if (std::ranges::any_of(runs, [this](const StoredRun& run) { return is_in_view(run); })) {
          studio_.run.show({});
          studio_.notices.withdraw_those_of_the_project();
          if (studio_.document.is_open()) studio_.open_project(studio_.document.project().file, [] {});
        }
        const QString count = counted(std::ssize(runs), "run");
        announce(Mood::good, what == Deleting::with_files ? "Deleted " + count + '.'
                                                          : "Removed " + count + " from the history.");
      });
}

void RunDeleter::offer_steps(const OutputSettings& output, std::optional<std::int64_t> id,
                             std::int64_t step) {
  reader_.replace(
      [output, id] {
        const History history;
        StepOffer offer;
        offer.run = id ? history.run(*id) : run_with_output(history, output);
        offer.files = run_files(history, offer.run);
        if (offer.files.steps.empty())
          throw InputError(output.dir.string(), ": holds no checkpoint of ", offer.run.name(), ".");
        if (const auto best = history.outlines()[offer.run.id].best) offer.best_step = best->step;
        return offer;
      },
      [this, step](const StepOffer& offer) {
        choose_steps_to_delete(parent_, offer, step,
                               [this, run = offer.run](const auto& steps) { remove_steps(run, steps); });
      },
      [this](const QString& problem) { announce(Mood::error, problem); });
}

void RunDeleter::remove_steps(const StoredRun& run, const std::vector<std::int64_t>& steps) {
  studio_.edits.writer.append(
      [id = run.id, steps, reloads = is_in_view(run)] {
        Aftermath after = attempt_deletion([&] { delete_steps(id, steps); });
        if (reloads) after.log = stored_log(History(), id);
        return after;
      },
      [this, run, count = std::ssize(steps)](Aftermath after) {
        if (deleted_) deleted_();
        if (after.log && is_in_view(run)) studio_.run.show(std::move(*after.log));
        after.problem.isEmpty() ? announce(Mood::good, "Deleted " + counted(count, "checkpoint") + '.')
                                : announce(Mood::error, after.problem);
      },
      [this](const QString& problem) { announce(Mood::error, problem); });
}

}  // namespace halftune
