#include "app/cli/run_reports.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <ctime>
#include <iomanip>

#include "app/cli/table.h"
#include "app/cli/terminal.h"
#include "base/strings.h"
#include "history/comparison.h"
#include "project/schema.h"
#include "project/snapshot.h"

namespace halftune {
namespace {

using Report = nlohmann::ordered_json;

std::string local_time(std::time_t time) {
  std::tm parts{};
  ::localtime_r(&time, &parts);
  return concat(std::put_time(&parts, "%Y-%m-%d %H:%M"));
}

std::string loss_text(const StoredRun& run) { return run.loss ? fmt::format("{:.4f}", *run.loss) : "-"; }

Report text_or_null(const std::string& text) { return text.empty() ? Report() : Report(text); }

Report settings_json(const StoredRun& run) { return to_snapshot(run.project.settings); }

Report run_json(const StoredRun& run) {
  return {{"id", run.id},
          {"name", run.name()},
          {"status", name_of(run.status)},
          {"project", run.project.file.string()},
          {"started_at", run.started_at},
          {"updated_at", run.updated_at},
          {"step", run.step},
          {"steps", run.steps},
          {"loss", run.loss ? Report(*run.loss) : Report()},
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

Report details_json(const RunDetails& details) {
  Report json = run_json(details.run);
  json["device"] = text_or_null(details.device);
  json["settings"] = settings_json(details.run);
  json["checkpoints"] = Report::array();
  for (const auto& [step, path, exported, interim] : details.checkpoints) {
    json["checkpoints"].push_back({{"step", step}, {"path", path}, {"export", text_or_null(exported)}});
  }
  json["previews"] = Report::array();
  for (const auto& [step, path, prompt, text, base_text] : details.previews) {
    json["previews"].push_back({{"step", step}, {"path", path}, {"prompt", prompt}});
  }
  json["validation"] = Report::array();
  for (const auto& [step, loss] : details.validation_losses)
    json["validation"].push_back({{"step", step}, {"loss", loss}});
  json["best_step"] = details.best_step > 0 ? Report(details.best_step) : Report();
  json["rescues"] = Report::array();
  for (const auto& [step, module, moved] : details.rescues) {
    json["rescues"].push_back({{"step", step}, {"module", module}, {"moved", moved}});
  }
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
                 {"Export", short_path(run.exported)},
                 {"Device", details.device},
                 {"Model fingerprint", run.model_fingerprint},
                 {"Data fingerprint", run.data_fingerprint},
                 {"Versions", join(versions, ", ")}};
  std::erase_if(table, [](const auto& row) { return row.back().empty(); });
  return table;
}

Table changed_settings(const Settings& settings) {
  Table table;
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    const SettingValue value = setting.read(settings, dataset);
    if (value != setting.default_value()) table.push_back({setting.numbered_key(dataset), value_text(value)});
  });
  return table;
}

void offer_to_resume(const StoredRun& run) {
  print_line(
      concat("\nRun ", run.id, " was interrupted. halftune runs resume ", run.id, " goes on with it."));
}

void print_section(const std::string& heading, const Table& table) {
  if (table.empty()) return;
  print_line("\n" + heading);
  print_table(table, "  ");
}

}  // namespace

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
  Table validations;
  for (const auto& [step, loss] : details.validation_losses) {
    validations.push_back({std::to_string(step), fmt::format("{:.5f}", loss),
                           step > 0 && step == details.best_step ? "best" : ""});
  }
  Table previews;
  for (const auto& [step, path, prompt, text, base_text] : details.previews) {
    previews.push_back({std::to_string(step), short_path(path), prompt});
  }
  Table warnings;
  for (const std::string& message : details.warnings) warnings.push_back({message});

  print_table(summary_table(details));
  print_section("Settings other than the defaults", changed_settings(details.run.project.settings));
  print_section("Saved steps", checkpoints);
  print_section("Validation loss", validations);
  print_section("Previews", previews);
  print_section("Warnings", warnings);
  if (details.run.status == RunStatus::interrupted) offer_to_resume(details.run);
}

void print_comparison(const std::vector<StoredRun>& runs, bool json) {
  if (json) return print_json({{"runs", runs_json(runs)}, {"differences", differences_json(runs)}});
  Table table = {{"Run"}, {"Status"}, {"Step"}, {"Loss"}, {"Model fingerprint"}, {"Data fingerprint"}};
  constexpr std::size_t enough_digits = 8;
  for (const StoredRun& run : runs) {
    auto row = table.begin();
    for (const std::string& cell :
         {std::to_string(run.id), name_of(run.status), steps_text(run.step, run.steps), loss_text(run),
          run.model_fingerprint.substr(0, enough_digits), run.data_fingerprint.substr(0, enough_digits)}) {
      (row++)->push_back(cell);
    }
  }
  for (auto& [key, values] : differing_settings(runs)) {
    values.insert(values.begin(), key);
    table.push_back(values);
  }
  print_table(table);
}

}  // namespace halftune
