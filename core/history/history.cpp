#include "history/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/strings.h"
#include "history/backlog.h"
#include "history/event_rows.h"
#include "history/run_rows.h"
#include "project/schema.h"
#include "project/validation.h"
#include "run/events.h"
#include "run/output_folder.h"

namespace halftune {
namespace {

// As History::runs says. Case does not matter in ASCII, and a word with "=" is sought in key=value.
bool matches_search(const StoredRun& run, std::string_view search) {
  if (trim(search).empty()) return true;
  std::string values = concat(run.note, "\n", name_of(run.status), "\n", run.project.file.string());
  std::string assignments;
  for_each_value(run.project.settings, [&](const Setting& setting, std::size_t dataset) {
    const SettingValue value = setting.read(run.project.settings, dataset);
    const auto* plain = std::get_if<std::string>(&value);
    const std::string text = plain != nullptr ? *plain : value_text(value);
    values += "\n" + text;
    assignments += "\n" + setting.numbered_key(dataset) + "=" + text;
  });
  values = ascii_lower(std::move(values));
  assignments = ascii_lower(std::move(assignments));
  return std::ranges::all_of(split(ascii_lower(std::string(search)), ' '), [&](const std::string& word) {
    const auto occurs_in = [&](const std::string& text) {
      return text.find(trim(word)) != std::string::npos;
    };
    // Every run has every key, so a plain word must not match one.
    return occurs_in(values) || (word.find('=') != std::string::npos && occurs_in(assignments));
  });
}

std::string step_csv_heading(const StoredRun& run) {
  return fmt::format(
      "step,loss,scale,skipped,seconds,gradient_norm,learning_rate,memory_kind,memory_allocated,"
      "memory_reserved,memory_peak,memory_total{}{}\n",
      run.medium == Medium::text ? ",tokens,tokens_per_second" : "",
      run.project.settings.task == TaskKind::dpo ? ",margin,win_rate,chosen_reward,rejected_reward" : "");
}

// A number that is not finite is left empty.
std::string step_csv_row(const StepEvent& event, Medium medium) {
  const auto cell = [](double number) { return std::isfinite(number) ? fmt::format("{}", number) : ""; };
  const MemoryUse& memory = event.memory;
  std::string of_text =
      medium == Medium::text
          ? fmt::format(",{},{}", event.tokens, cell(static_cast<double>(event.tokens) / event.seconds))
          : "";
  if (const auto& pairs = event.preference) {
    of_text += fmt::format(",{},{},{},{}", cell(pairs->margin), cell(pairs->win_rate),
                           cell(pairs->chosen_reward), cell(pairs->rejected_reward));
  }
  return fmt::format("{},{},{},{},{},{},{},{},{},{},{},{}{}\n", event.step, cell(event.loss),
                     cell(event.scale), event.skipped, cell(event.seconds), cell(event.gradient_norm),
                     cell(event.learning_rate), memory.on_accelerator ? "vram" : "ram", memory.allocated,
                     memory.reserved, memory.peak, memory.total, of_text);
}

// A stored run stays readable with settings that this release would not train.
Project trainable_project(const StoredRun& run) {
  try {
    validate(run.project.settings);
  } catch (const InputError& error) {
    throw InputError("The stored settings of run ", run.id, " cannot be used: ", error.what(),
                     " Train its project, ", run.project.file.string(), ", instead.");
  }
  return run.project;
}

}  // namespace

fs::path history_file() { return data_folder() / "history.sqlite"; }

std::string processes_text(const StartedEvent& start) {
  if (start.processes != start.first_processes)
    return concat(start.processes, " (", start.first_processes, " at the start)");
  return start.processes > 1 ? concat(start.processes) : "";
}

History::History(const fs::path& file) : database_(std::make_unique<Database>(file)) {
  try {
    catch_up(*database_);
  } catch (const RunError&) {
    return;  // One that cannot be written can still be read, and the backlogs stay.
  }
}

History::~History() = default;

std::vector<StoredRun> History::runs(std::string_view search) const {
  std::vector<StoredRun> found = database_->read([&] { return read_runs(*database_); });
  std::erase_if(found, [&](const StoredRun& stored) { return !matches_search(stored, search); });
  return found;
}

StoredRun History::run(std::int64_t id) const {
  return database_->read([&] { return read_run(*database_, id); });
}

StartedEvent History::start(std::int64_t id) const {
  return database_->read([&] { return last_start(*database_, id); });
}

void History::replay(std::int64_t id, const std::function<void(const Event&)>& receive) const {
  database_->read([&] { replay_run(*database_, id, receive); });
}

TrainRequest History::resume_request(std::int64_t id) const {
  const StoredRun stored = run(id);
  if (stored.status == RunStatus::running) throw InputError("Run ", id, " is still running.");
  if (stored.status == RunStatus::completed) {
    throw InputError("Run ", id, " is complete. Rerun it, or extend it by raising train.steps and resuming ",
                     "its project.");
  }
  std::optional<std::int64_t> trained;
  bool saved = false;
  database_->read([&] {
    SQLite::Statement place = database_->query("SELECT output_dir, name FROM runs WHERE id = ?", id);
    if (!place.executeStep()) throw unknown_run(id);
    trained = last_run_at(*database_, place.getColumn(0).getString(), place.getColumn(1).getString());
    saved = has_saved(*database_, id);
  });
  const OutputSettings& output = stored.project.settings.output;
  if (trained && trained != id && (trained > id || OutputFolder{output.dir, output.name}.holds_results())) {
    throw InputError("Run ", id, " cannot be resumed: the results named \"", output.name, "\" in ",
                     output.dir.string(), " belong to run ", *trained,
                     ". Resume that one, or rerun this one.");
  }
  TrainRequest request{.project = trainable_project(stored), .resume = true};
  // It would begin again, in the place that it has left.
  if (saved && OutputFolder{output.dir, output.name}.checkpoint_steps().empty()) {
    throw InputError("Run ", id, " cannot be resumed: its checkpoints are no longer in ", output.dir.string(),
                     ". If its project was moved, open it there and resume it, as with halftune train ",
                     "--resume. Otherwise rerun it.");
  }
  return request;
}

TrainRequest History::rerun_request(std::int64_t id) const {
  TrainRequest request{.project = trainable_project(run(id))};
  request.project.settings.train.accumulation *= start(id).first_processes;
  OutputSettings& output = request.project.settings.output;
  output.name = OutputFolder{output.dir, output.name}.unused_name();
  return request;
}

void History::annotate(std::int64_t id, const std::string& note) {
  database_->write([&] {
    if (database_->execute("UPDATE runs SET note = ? WHERE id = ?", note, id) == 0) throw unknown_run(id);
  });
}

void History::export_csv(std::int64_t id, const fs::path& out) const {
  std::error_code absent;
  if (fs::equivalent(out, database_->file(), absent)) {
    throw InputError(out.string(), ": is the history itself. Choose another name.");
  }
  std::string text;
  database_->read([&] {
    const StoredRun run = read_run(*database_, id);
    text = step_csv_heading(run);
    for_each_step(*database_, id, [&](const StepEvent& step) { text += step_csv_row(step, run.medium); });
  });
  write_atomically(out, text);
}

std::vector<SettingDifference> differing_settings(const std::vector<StoredRun>& runs) {
  std::vector<SettingDifference> differences;
  if (runs.empty()) return differences;
  const auto widest = std::ranges::max_element(
      runs, {}, [](const StoredRun& run) { return run.project.settings.datasets.size(); });
  for_each_value(widest->project.settings, [&](const Setting& setting, std::size_t dataset) {
    const auto applies = [&](const StoredRun& run) {
      return setting.applies_to(run.medium, run.project.settings.task);
    };
    if (std::ranges::none_of(runs, applies)) return;
    std::vector<std::string> values;
    std::set<SettingValue> distinct;
    for (const StoredRun& run : runs) {
      const Settings& settings = run.project.settings;
      const bool absent = !setting.applies_to(settings.task) ||
                          (setting.per_dataset() && dataset >= settings.datasets.size());
      values.push_back(absent ? "(none)" : value_text(setting.read(settings, dataset)));
      distinct.insert(absent ? setting.default_value() : setting.read(settings, dataset));
    }
    if (distinct.size() > 1) {
      differences.push_back({setting.numbered_key(dataset), std::move(values)});
    }
  });
  return differences;
}

}  // namespace halftune
