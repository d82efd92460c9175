#include "ui/state/run_log.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>

#include "base/error.h"
#include "project/model_defaults.h"
#include "project/snapshot.h"
#include "run/likeness.h"
#include "run/preference_text.h"

namespace halftune {
namespace {

constexpr double bytes_per_gib = 1 << 30;
constexpr std::size_t most_logged_skips = 50;
constexpr std::size_t steps_in_speed = 50;
constexpr std::size_t steps_in_smoothed_loss = 50;

void keep_first(std::size_t count, std::initializer_list<std::vector<double>*> columns) {
  for (std::vector<double>* column : columns) column->resize(count);
}

void keep_first(std::size_t count, Validations& all) {
  keep_first(count, {&all.step, &all.loss, &all.perplexity, &all.margin, &all.win_percent});
}

// Keeps the steps before that one.
void forget_likeness_from(Likenesses& all, std::int64_t step) {
  const auto kept = [&](const std::vector<double>& steps) {
    return static_cast<std::size_t>(std::ranges::lower_bound(steps, static_cast<double>(step)) -
                                    steps.begin());
  };
  keep_first(kept(all.step), {&all.step, &all.mean});
  keep_first(kept(all.copy_step), {&all.copy_step, &all.copy_mean});
}

// A resume or a rescue repeats the steps that came after the state that it returns to.
void forget_after(RunLog& log, std::int64_t step) {
  const auto kept = [&](const std::vector<double>& steps) {
    return static_cast<std::size_t>(std::ranges::upper_bound(steps, static_cast<double>(step)) -
                                    steps.begin());
  };
  Metrics& all = log.metrics;
  keep_first(kept(all.step),
             {&all.step, &all.loss, &all.smoothed_loss, &all.scale, &all.gradient_norm, &all.learning_rate,
              &all.seconds, &all.tokens_per_second, &all.margin, &all.smoothed_margin, &all.win_percent,
              &all.smoothed_win_percent, &all.allocated_gib, &all.reserved_gib, &all.total_gib});
  keep_first(kept(log.skipped.step), {&log.skipped.step, &log.skipped.scale});
  std::erase_if(log.examples, [&](const TimestepLoss& example) { return example.step > step; });
  std::erase_if(log.inspections, [&](const InspectionEvent& event) { return event.step > step; });
  log.previews.erase(log.previews.upper_bound(step), log.previews.end());
  keep_first(kept(log.validations.step), log.validations);
  forget_likeness_from(log.likeness, step + 1);
}

// The mean of the last finite ones, as in the history, so that every page gives the same figure.
double smoothed(const std::vector<double>& losses) {
  double sum = 0;
  std::size_t count = 0;
  for (auto loss = losses.rbegin(); loss != losses.rend() && count < steps_in_smoothed_loss; ++loss) {
    if (!std::isfinite(*loss)) continue;
    sum += *loss;
    ++count;
  }
  return count == 0 ? NAN : sum / static_cast<double>(count);
}

void gather(RunLog& log, const StartedEvent& event) {
  forget_after(log, event.step);
  log.started = event;
  log.suggestion.reset();
  if (!event.model_defaults.empty())
    log.project.settings = with_defaults_of(log.project.settings, from_snapshot_text(event.model_defaults));
  log.modules = event.modules;
  log.lines.push_back(
      {concat(event.step == 0 ? concat("Training ", event.steps, " steps")
                              : concat("Resuming after step ", event.step),
              " on ", event.device,
              event.processes > 1 ? concat(", the first of ", event.processes, " processes") : "",
              event.recompute ? ", with gradient checkpointing." : ".")});
  if (!event.memory_plan.empty()) log.lines.push_back({event.memory_plan});
}

void gather(RunLog& log, const StepEvent& event) {
  Metrics& all = log.metrics;
  all.step.push_back(static_cast<double>(event.step));
  all.loss.push_back(event.loss);
  all.smoothed_loss.push_back(smoothed(all.loss));
  all.scale.push_back(event.scale);
  all.gradient_norm.push_back(event.gradient_norm);
  all.learning_rate.push_back(event.learning_rate);
  all.seconds.push_back(event.seconds);
  all.tokens_per_second.push_back(event.tokens > 0 ? static_cast<double>(event.tokens) / event.seconds : NAN);
  all.margin.push_back(event.preference ? event.preference->margin : NAN);
  all.smoothed_margin.push_back(event.preference ? smoothed(all.margin) : NAN);
  all.win_percent.push_back(event.preference ? 100 * event.preference->win_rate : NAN);
  all.smoothed_win_percent.push_back(event.preference ? smoothed(all.win_percent) : NAN);
  all.allocated_gib.push_back(static_cast<double>(event.memory.allocated) / bytes_per_gib);
  all.reserved_gib.push_back(static_cast<double>(event.memory.reserved) / bytes_per_gib);
  all.total_gib.push_back(static_cast<double>(event.memory.total) / bytes_per_gib);
  log.memory = event.memory;
  for (const ExampleLoss& example : event.examples) {
    log.examples.push_back(
        {event.step, static_cast<float>(example.timestep), static_cast<float>(example.loss)});
  }
  if (!event.skipped) return;
  log.skipped.step.push_back(all.step.back());
  log.skipped.scale.push_back(event.scale);
  if (log.skipped.step.size() <= most_logged_skips) {
    log.lines.push_back({concat("Step ", event.step, " overflowed and was skipped. The loss scale is now ",
                                event.scale, ".")});
  }
}

void gather(RunLog& log, const PreviewEvent& event) {
  std::vector<PreviewEvent>& of_step = log.previews[event.step];
  if (of_step.empty()) log.lines.push_back({concat("Previews of step ", event.step, ".")});
  const auto same = std::ranges::find(of_step, event.path, &PreviewEvent::path);
  (same == of_step.end() ? of_step.emplace_back() : *same) = event;
  if (!event.score) return;
  const StepScore score = step_score(of_step);
  Likenesses& all = log.likeness;
  forget_likeness_from(all, event.step);
  all.step.push_back(static_cast<double>(event.step));
  all.mean.push_back(score.likeness);
  if (score.copies == 0) return;
  all.copy_step.push_back(all.step.back());
  all.copy_mean.push_back(score.likeness);
}

void gather(RunLog& log, const SuggestionEvent& event) {
  log.suggestion = event.suggestion.step > 0 ? std::optional(event.suggestion) : std::nullopt;
}

void gather(RunLog& log, const CheckpointEvent& event) {
  log.saved_step = event.step;
  if (event.interim) return;
  log.checkpoints[event.step] = event;
  log.lines.push_back({concat("Saved step ", event.step, ".")});
}

void gather(RunLog& log, const FinishedEvent& event) {
  log.finished = event;
  if (event.suggestion) log.suggestion = event.suggestion;
  if (event.status == Outcome::failed) {
    log.lines.push_back({event.error, true});
  } else if (event.status == Outcome::stopped) {
    log.lines.push_back({concat("Stopped after step ", event.step, ".")});
  } else {
    log.lines.push_back({concat("Finished: ", fs::path(event.exported).filename().string())});
  }
}

void gather(RunLog& log, const ValidationEvent& event) {
  Validations& all = log.validations;
  // A step is measured again after a rescue.
  if (!all.step.empty() && std::llround(all.step.back()) == event.step) keep_first(all.step.size() - 1, all);
  all.step.push_back(static_cast<double>(event.step));
  all.loss.push_back(event.loss);
  all.perplexity.push_back(event.perplexity.value_or(NAN));
  all.margin.push_back(event.preference ? event.preference->margin : NAN);
  all.win_percent.push_back(event.preference ? 100 * event.preference->win_rate : NAN);
  all.best_step = event.best_step;
  log.lines.push_back({concat(event.perplexity ? "Validation perplexity" : "Validation loss", " at step ",
                              event.step, ": ", event.perplexity.value_or(event.loss),
                              event.preference ? " (" + preference_text(*event.preference) + ")" : "",
                              event.step > 0 && event.step == event.best_step ? ", the best so far." : ".")});
}

void gather(RunLog& log, const SourceLossesEvent& event) { log.source_losses = event; }
void gather(RunLog& log, const RescueEvent& event) { forget_after(log, event.step); }
void gather(RunLog& log, const MemoryPlanEvent& event) { log.lines.push_back({event.in_words(), true}); }
void gather(RunLog& log, const BlocksEvent& event) { log.modules = event.blocks; }
void gather(RunLog& log, const InspectionEvent& event) { log.inspections.push_back(event); }
void gather(RunLog& log, const PauseEvent& event) {
  if (!event.problem.empty()) return log.lines.push_back({"Paused. " + event.problem, true});
  log.lines.push_back({event.paused ? "Paused." : "Resumed."});
}
void gather(RunLog& log, const WarningEvent& event) { log.lines.push_back({event.message, true}); }
void gather(RunLog& /*log*/, const ProgressEvent& /*event*/) {}

// Its file has the prompt, the base model's text and the adapter's, each under a heading.
void read_answers(PreviewEvent& preview) {
  const std::string file = read_file(preview.path);
  const std::array<std::string, 3> headings = {"# Prompt\n", "\n\n# Base model\n",
                                               concat("\n\n# With the adapter of step ", preview.step, "\n")};
  const std::size_t base = file.find(headings[1]);
  const std::size_t tuned = file.find(headings[2], base);
  preview.text = file;
  if (!file.starts_with(headings[0]) || tuned == std::string::npos) return;
  const auto between = [&](std::size_t first, std::size_t end) { return file.substr(first, end - first); };
  preview.prompt = between(headings[0].size(), base);
  preview.base_text = between(base + headings[1].size(), tuned);
  preview.text = between(tuned + headings[2].size(), file.size() - 1);
}

RunLog log_from_files(const Project& project, Medium medium) {
  RunLog log{.project = project, .medium = medium};
  const OutputSettings& first = project.settings.output;
  for (int version = 2; OutputFolder{first.dir, concat(first.name, "-v", version)}.holds_results();
       ++version) {
    log.project.settings.output.name = concat(first.name, "-v", version);
  }
  const OutputFolder output = log.output();
  const std::vector<std::int64_t> steps = output.checkpoint_steps();
  if (steps.empty()) return {};
  const std::vector<std::string>& prompts = project.settings.preview.prompts;
  const auto add_previews = [&](std::int64_t step) {
    for (std::size_t prompt = 0; fs::exists(output.preview(step, prompt)); ++prompt) {
      PreviewEvent preview{step, output.preview(step, prompt),
                           prompt < prompts.size() ? prompts[prompt] : ""};
      if (medium == Medium::text) read_answers(preview);
      log.add(preview);
    }
  };
  add_previews(0);
  for (const std::int64_t step : steps) {
    log.add(CheckpointEvent{step, output.checkpoint(step), output.step_export(step)});
    add_previews(step);
  }
  log.stored_status = is_export(output.final_export()) ? RunStatus::completed : RunStatus::stopped;
  log.lines.push_back({"This run is not in the history, so it has no charts."});
  return log;
}

}  // namespace

void RunLog::add(const Event& event) {
  std::visit([this](const auto& alternative) { gather(*this, alternative); }, event);
}

std::int64_t RunLog::step() const {
  if (!metrics.step.empty()) return std::llround(metrics.step.back());
  if (started) return started->step;
  return checkpoints.empty() ? 0 : checkpoints.rbegin()->first;
}

std::optional<double> RunLog::seconds_per_step() const {
  const auto recent =
      std::span(metrics.seconds).last(std::min<std::size_t>(metrics.seconds.size(), steps_in_speed));
  if (recent.empty()) return std::nullopt;
  return std::accumulate(recent.begin(), recent.end(), 0.0) / static_cast<double>(recent.size());
}

std::optional<double> RunLog::tokens_per_second() const {
  const auto count = static_cast<std::ptrdiff_t>(std::min(metrics.seconds.size(), steps_in_speed));
  if (medium != Medium::text || count == 0) return std::nullopt;
  const double tokens = std::inner_product(metrics.seconds.end() - count, metrics.seconds.end(),
                                           metrics.tokens_per_second.end() - count, 0.0);
  return tokens / static_cast<double>(count) / *seconds_per_step();
}

RunLog stored_log(const History& history, std::int64_t id) {
  const StoredRun run = history.run(id);
  RunLog log{.project = run.project,
             .medium = run.medium,
             .stored_status = run.status,
             .stored_id = id,
             // A run may yet be written within this second.
             .as_of = std::time(nullptr) - 1};
  history.replay(id, [&](const Event& event) { log.add(event); });
  if (run.status == RunStatus::running) log.remote = remote_state(run.project);
  return log;
}

std::optional<RunLog> log_newer_than(const Project& project, std::int64_t time) try {
  const History history;
  for (const StoredRun& run : history.runs()) {
    std::error_code absent;
    if (run.steps > 0 && run.updated_at > time && fs::equivalent(run.project.file, project.file, absent) &&
        fs::exists(run.project.settings.output.dir, absent)) {
      return stored_log(history, run.id);
    }
  }
  return std::nullopt;
} catch (const RunError&) {
  // The History page says what is wrong with the database.
  return std::nullopt;
}

RunLog latest_log(const Project& project, Medium medium) {
  std::optional<RunLog> stored = log_newer_than(project, 0);
  return stored ? std::move(*stored) : log_from_files(project, medium);
}

}  // namespace halftune
