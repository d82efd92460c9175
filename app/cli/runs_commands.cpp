#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>
#include <iomanip>
#include <map>
#include <ranges>

#include "app/cli/commands.h"
#include "app/cli/follow_job.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/error.h"
#include "base/strings.h"
#include "history/history.h"
#include "project/schema.h"
#include "project/snapshot.h"
#include "run/event_json.h"
#include "run/likeness.h"
#include "run/preference_text.h"

namespace halftune {
namespace {

struct RunDetails {
  StoredRun run;
  StartedEvent start;
  std::vector<CheckpointEvent> checkpoints;
  std::vector<PreviewEvent> previews;
  std::map<std::int64_t, ValidationEvent> validations;
  std::string best_exported;
  std::int64_t best_step = 0;
  Suggestion suggestion;
  std::vector<RescueEvent> rescues;
  std::vector<std::string> warnings;
};

using Report = nlohmann::ordered_json;

std::string local_time(std::time_t time) {
  std::tm parts{};
  ::localtime_r(&time, &parts);
  return concat(std::put_time(&parts, "%Y-%m-%d %H:%M"));
}

std::string loss_text(const StoredRun& run) { return run.loss ? fmt::format("{:.4f}", *run.loss) : "-"; }

std::string perplexity_text(std::optional<double> perplexity) {
  return perplexity ? fmt::format("{:.2f}", *perplexity) : "";
}

std::string margin_text(const StoredRun& run) {
  return run.win_rate ? preference_text(run.margin.value_or(NAN), *run.win_rate) : "";
}

std::string token_rate_text(const StoredRun& run) {
  return run.tokens_per_second ? fmt::format("{:.0f}", *run.tokens_per_second) : "";
}

Report number_or_null(std::optional<double> number) { return number ? Report(*number) : Report(); }

Report text_or_null(const std::string& text) { return text.empty() ? Report() : Report(text); }

Report settings_json(const StoredRun& run) { return to_snapshot(run.project.settings); }

Report run_json(const StoredRun& run) {
  return {{"id", run.id},
          {"name", run.name()},
          {"medium", name_of(run.medium)},
          {"status", name_of(run.status)},
          {"project", run.project.file.string()},
          {"started_at", run.started_at},
          {"updated_at", run.updated_at},
          {"step", run.step},
          {"steps", run.steps},
          {"loss", number_or_null(run.loss)},
          {"perplexity", number_or_null(run.perplexity)},
          {"margin", number_or_null(run.margin)},
          {"win_rate", number_or_null(run.win_rate)},
          {"tokens_per_second", number_or_null(run.tokens_per_second)},
          {"likeness", number_or_null(run.likeness)},
          {"suggested_step", run.suggested_step > 0 ? Report(run.suggested_step) : Report()},
          {"export", text_or_null(run.exported)},
          {"error", text_or_null(run.error)},
          {"note", run.note},
          {"model_fingerprint", text_or_null(run.model_fingerprint)},
          {"data_fingerprint", text_or_null(run.data_fingerprint)},
          {"versions", run.versions}};
}

Report runs_json(const std::vector<StoredRun>& runs) {
  Report list = Report::array();
  for (const StoredRun& run : runs) list.push_back(run_json(run));
  return list;
}

// Their fields, but for the kind and one more that a report has no use for.
Report events_json(const auto& events, const char* needless = "") {
  Report list = Report::array();
  for (const auto& event : events) {
    list.push_back(event_json(event));
    for (const char* key : {"event", needless}) list.back().erase(key);
  }
  return list;
}

Report details_json(const RunDetails& details) {
  Report json = run_json(details.run);
  json["device"] = text_or_null(details.start.device);
  json["processes"] = details.start.processes;
  json["first_processes"] = details.start.first_processes;
  json["settings"] = settings_json(details.run);
  json["checkpoints"] = events_json(details.checkpoints, "interim");
  json["previews"] = events_json(details.previews);
  json["validation"] = events_json(details.validations | std::views::values, "best_step");
  json["best_step"] = details.best_step > 0 ? Report(details.best_step) : Report();
  json["best_export"] = text_or_null(details.best_exported);
  json["suggested_export"] = text_or_null(details.suggestion.exported);
  json["reason"] = text_or_null(details.suggestion.reason);
  json["trust"] = text_or_null(details.suggestion.trust);
  json["rescues"] = events_json(details.rescues);
  json["warnings"] = details.warnings;
  return json;
}

Report differences_json(const std::vector<StoredRun>& runs) {
  Report list = Report::array();
  for (const SettingDifference& difference : differing_settings(runs)) {
    Report values = Report::array();
    for (const StoredRun& run : runs) values.push_back(settings_json(run)[difference.key]);
    list.push_back({{"key", difference.key}, {"values", values}});
  }
  return list;
}

Table summary_table(const RunDetails& details) {
  const StoredRun& run = details.run;
  std::vector<std::string> versions;
  versions.reserve(run.versions.size());
  for (const auto& [part, version] : run.versions) versions.push_back(concat(part, " ", version));
  Table table = {{"Run", concat(run.id, ", ", run.name())},
                 {"Status", name_of(run.status)},
                 {"Error", run.error},
                 {"Note", run.note},
                 {"Project", short_path(run.project.file)},
                 {"Started", local_time(run.started_at)},
                 {"Updated", local_time(run.updated_at)},
                 {"Step", steps_text(run.step, run.steps)},
                 {"Loss", loss_text(run)},
                 {"Perplexity", perplexity_text(run.perplexity)},
                 {"Validation", margin_text(run)},
                 {"Tokens a second", token_rate_text(run)},
                 {"Export", short_path(run.exported)},
                 {"Best export", short_path(details.best_exported)},
                 {"Highest likeness", run.likeness ? likeness_text(*run.likeness) : ""},
                 {"Suggested export", short_path(details.suggestion.exported)},
                 {"Why", details.suggestion.reason},
                 {"Device", details.start.device},
                 {"Processes", processes_text(details.start)},
                 {"Model fingerprint", run.model_fingerprint},
                 {"Data fingerprint", run.data_fingerprint},
                 {"Versions", join(versions, ", ")}};
  std::erase_if(table, [](const auto& row) { return row.back().empty(); });
  return table;
}

Table changed_settings(const Settings& settings) {
  Table table;
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    if (setting.is_set(settings, dataset))
      table.push_back({setting.numbered_key(dataset), value_text(setting.read(settings, dataset))});
  });
  return table;
}

Table validation_table(const RunDetails& details) {
  Table table;
  for (const auto& [step, validation] : details.validations) {
    table.push_back({std::to_string(step), fmt::format("{:.5f}", validation.loss)});
    if (validation.perplexity) table.back().push_back("perplexity " + perplexity_text(validation.perplexity));
    if (validation.preference) table.back().push_back(preference_text(*validation.preference));
    if (step > 0 && step == details.best_step) table.back().emplace_back("best");
  }
  return table;
}

// What a language model wrote at the last step that has previews.
Table latest_answers(const std::vector<PreviewEvent>& previews) {
  Table table;
  for (const PreviewEvent& preview : previews) {
    if (!preview.text || preview.step != previews.back().step) continue;
    table.push_back({"Prompt", preview.prompt});
    table.push_back({"  base", preview.base_text.value_or("")});
    table.push_back({"  tuned", *preview.text});
  }
  return table;
}

void offer_to_resume(const StoredRun& run) {
  print_line(concat("\nRun ", run.id, " was interrupted. halftune runs resume ", run.id, " continues it."));
}

void print_section(const std::string& heading, const Table& table) {
  if (table.empty()) return;
  print_line("\n" + heading);
  print_table(table, "  ");
}

void print_runs(const std::vector<StoredRun>& runs, bool json) {
  if (json) return print_json({{"runs", runs_json(runs)}});
  if (runs.empty()) return print_line("No runs were found.");
  Table table = {{"ID", "Started", "Name", "Status", "Step", "Loss", "Note"}};
  for (const StoredRun& run : runs) {
    table.push_back({std::to_string(run.id), local_time(run.started_at), run.name(), name_of(run.status),
                     steps_text(run.step, run.steps), loss_text(run), run.note});
  }
  print_table(table);
  const auto newest = std::ranges::find(runs, RunStatus::interrupted, &StoredRun::status);
  if (newest != runs.end()) offer_to_resume(*newest);
}

void print_run(const RunDetails& details, bool json) {
  if (json) return print_json(details_json(details));
  Table checkpoints;
  for (const auto& [step, path, exported, interim] : details.checkpoints) {
    checkpoints.push_back({std::to_string(step), short_path(exported.empty() ? path : exported)});
  }
  Table previews;
  for (const PreviewEvent& preview : details.previews) {
    previews.push_back({std::to_string(preview.step), short_path(preview.path), preview.prompt});
  }
  Table warnings;
  for (const std::string& message : details.warnings) warnings.push_back({message});

  print_table(summary_table(details));
  print_section("Settings other than the defaults", changed_settings(details.run.project.settings));
  print_section("Saved steps", checkpoints);
  print_section("Validation loss", validation_table(details));
  print_section("Previews", previews);
  print_section("Latest answers", latest_answers(details.previews));
  print_section("Warnings", warnings);
  if (details.run.status == RunStatus::interrupted) offer_to_resume(details.run);
}

void print_comparison(const std::vector<StoredRun>& runs, bool json) {
  if (json) return print_json({{"runs", runs_json(runs)}, {"differences", differences_json(runs)}});
  Table table = {{"Run"},
                 {"Status"},
                 {"Step"},
                 {"Loss"},
                 {"Perplexity"},
                 {"Validation"},
                 {"Tokens a second"},
                 {"Model fingerprint"},
                 {"Data fingerprint"}};
  constexpr std::size_t enough_digits = 8;
  for (const StoredRun& run : runs) {
    auto row = table.begin();
    for (const std::string& cell :
         {std::to_string(run.id), name_of(run.status), steps_text(run.step, run.steps), loss_text(run),
          perplexity_text(run.perplexity), margin_text(run), token_rate_text(run),
          run.model_fingerprint.substr(0, enough_digits), run.data_fingerprint.substr(0, enough_digits)}) {
      (row++)->push_back(cell);
    }
  }
  std::erase_if(table, [&](const auto& row) { return std::ranges::count(row, "") == std::ssize(runs); });
  for (auto& [key, values] : differing_settings(runs)) {
    values.insert(values.begin(), key);
    table.push_back(values);
  }
  print_table(table);
}

constexpr const char* stored_run_hint = "halftune runs resume continues it.";

}  // namespace

int runs_list_command(const std::string& search, bool json) {
  print_runs(History().runs(search), json);
  return exit_done;
}

int runs_show_command(const RunArguments& arguments, const fs::path& csv) {
  if (!csv.empty() && ascii_lower(csv.extension().string()) != ".csv") {
    throw InputError("--csv: ", csv.string(), " must end in .csv.");
  }
  const History history;
  RunDetails details{.run = history.run(arguments.id)};
  history.replay(arguments.id, [&](const Event& event) {
    if (const auto* started = std::get_if<StartedEvent>(&event)) details.start = *started;
    if (const auto* preview = std::get_if<PreviewEvent>(&event)) details.previews.push_back(*preview);
    if (const auto* saved = std::get_if<CheckpointEvent>(&event); saved != nullptr && !saved->interim) {
      details.checkpoints.push_back(*saved);
    }
    if (const auto* validation = std::get_if<ValidationEvent>(&event)) {
      details.validations[validation->step] = *validation;
      details.best_step = validation->best_step;
    }
    if (const auto* end = std::get_if<FinishedEvent>(&event)) details.best_exported = end->best_exported;
    if (const auto* pick = std::get_if<SuggestionEvent>(&event)) details.suggestion = pick->suggestion;
    if (const auto* rescue = std::get_if<RescueEvent>(&event)) details.rescues.push_back(*rescue);
    if (const auto* plan = std::get_if<MemoryPlanEvent>(&event)) details.warnings.push_back(plan->in_words());
    if (const auto* warning = std::get_if<WarningEvent>(&event)) details.warnings.push_back(warning->message);
  });
  if (!csv.empty()) history.export_csv(arguments.id, csv);
  print_run(details, arguments.json);
  return exit_done;
}

int runs_compare_command(const std::vector<std::int64_t>& ids, bool json) {
  if (ids.size() < 2) throw InputError("Name two or more runs, as in halftune runs compare 3 4.");
  const History history;
  std::vector<StoredRun> runs;
  runs.reserve(ids.size());
  for (const std::int64_t id : ids) runs.push_back(history.run(id));
  print_comparison(runs, json);
  return exit_done;
}

int runs_note_command(std::int64_t id, const std::string& note) {
  History().annotate(id, note);
  return exit_done;
}

int runs_resume_command(const Engine& engine, const RunArguments& arguments) {
  const auto request = [&] { return History().resume_request(arguments.id); };
  return exit_status(follow_training(engine, request, arguments.json, stored_run_hint));
}

int runs_rerun_command(const Engine& engine, const RunArguments& arguments) {
  const auto request = [&] { return History().rerun_request(arguments.id); };
  return exit_status(follow_training(engine, request, arguments.json, stored_run_hint));
}

}  // namespace halftune
