#include "train/trainer.h"

#include <torch/version.h>

#include <cmath>

#include "device/cuda_facts.h"
#include "device/device.h"
#include "run/suggestion.h"
#include "train/inspection.h"
#include "train/rescue.h"

namespace halftune {
namespace {

// One such step may be an unlucky example; a streak is not.
constexpr std::int64_t hopeless_steps_to_rescue = 3;
constexpr std::int64_t most_hopeless_steps = 20;

constexpr std::int64_t inspections_per_run = 150;

std::string overflow_remedy() {
  return concat("Lower train.learning_rate, or set precision.base to ", wider_precisions, ".");
}

}  // namespace

Trainer::Trainer(Task& task, TrainerOptions options, Channel& channel, ProcessGroup& group)
    : task_(task),
      options_(std::move(options)),
      channel_(channel),
      group_(group),
      plan_(task, options_.plan, options_.recovery),
      stepper_(task, options_.step, group),
      folder_(options_.saving.output, options_.saving.lock, channel),
      pauses_(channel),
      saver_(options_.saving, task, stepper_, milestones_, folder_, pauses_, channel) {}

void Trainer::resume(const Checkpoint& checkpoint) {
  stepper_.restore(checkpoint);
  task_.restore_reference(checkpoint.reference);
  milestones_ = checkpoint.milestones;
  saver_.note_restored();
}

FinishedEvent Trainer::run() {
  const RunPlan& plan = plan_.get();
  if (!group_.leads())
    follow_orders(group_, stepper_, plan_, channel_, [&] { task_.prepare_steps(steps_ahead(), channel_); });
  channel_.report(
      StartedEvent{step(), options_.steps, plan.device.str(), plan.threads, !plan.memory.recomputed.empty(),
                   module_states(task_, plan.precision), layer_names(stepper_.trainables()),
                   options_.model_fingerprint, options_.data_fingerprint, TORCH_VERSION, group_.size(),
                   options_.first_processes, options_.memory_plan, options_.forecast_bytes, options_.run_id,
                   options_.earlier_folder, options_.model_defaults, options_.steps_per_epoch});
  // A stop may have cut the validation short, or a kill the export or the previews.
  if (validate_if_due() || saver_.lacks_export()) saver_.try_to_save();
  if (step() == 0 || lacks_previews()) preview_if_due();
  // A step's checkpoint is older than its previews.
  if (!milestones_.scores.contains(step())) note_score();
  update_suggestion();
  prepare_steps();
  while (!at_end()) {
    if (!stepper_.is_ahead()) {
      obey_commands();
      if (should_stop()) return stop();
    }
    take_step();
    const bool went_back = needs_rescue() && rescue();
    fail_if_hopeless_for(most_hopeless_steps);
    const bool best = validate_if_due();
    const bool saves = best || (!went_back && due(options_.checkpoint_every));
    if (saves) {
      saver_.try_to_save();
      report_source_losses();
    }
    if (!went_back || lacks_previews()) preview_if_due();
    if (saves || went_back) update_suggestion();
    if (went_back) prepare_steps();
  }
  return complete();
}

void Trainer::insist(const std::string& activity, Wanted wanted, const std::function<void(bool)>& work) {
  if (wanted == Wanted::room_of_weights) stepper_.release_graphs();
  for (bool last_try = false;;) {
    const std::optional<Shortage> shortage = attempt(plan_.get().device, [&] {
      plan_.load();
      work(last_try);
    });
    if (!shortage) return;
    stepper_.trainables().clear_gradients();
    stepper_.release_graphs();
    if (last_try) throw no_plan_left(*shortage, activity, options_.recovery);
    if (!save_memory(activity, *shortage, wanted)) {
      // The allocator's reserve has been given back, which is all that cuBLAS or cuDNN may have lacked.
      last_try = true;
      channel_.report(
          MemoryPlanEvent{step(), activity, "No thriftier plan is left, so it is tried once more."});
    }
  }
}

bool Trainer::save_memory(const std::string& activity, Shortage shortage, Wanted wanted) {
  const MemoryPlan before = plan_.get().memory;
  if (!plan_.save_memory(shortage, wanted)) return false;
  stepper_.forget_graphs();
  group_.command(GroupCommand::save_memory, nlohmann::json::array({shortage, wanted}));
  blocks_reported_ = blocks_reported_ && before.offloaded == plan_.get().memory.offloaded;
  note_plan(activity, before);
  return true;
}

void Trainer::note_plan(const std::string& activity, const MemoryPlan& before) {
  const MemoryPlan& memory = plan_.get().memory;
  if (options_.recovery.record) {
    // A rescue may yet go back over the skipped steps.
    options_.saving.run = options_.recovery.record(step() - stepper_.progress().skipped_steps, memory);
  }
  channel_.report(MemoryPlanEvent{step(), activity, change_in_words(before, memory)});
}

StepsAhead Trainer::steps_ahead() const {
  return {step() + 1, std::min(options_.steps, options_.stop_after.value_or(options_.steps)), group_};
}

void Trainer::prepare_steps() {
  try_to("preparation", [&] {
    insist(concat("the preparation of step ", step() + 1), Wanted::room_of_weights,
           [&](bool /*last_try*/) { task_.prepare_steps(steps_ahead(), channel_); });
  });
}

void Trainer::take_step() {
  // A step that fails in either way has changed nothing, so all before it can still be saved.
  try {
    insist(concat("step ", step() + 1), Wanted::any_room, [&](bool last_try) {
      if (last_try && inspects(step() + 1)) {
        can_inspect_ = false;
        channel_.warn("Steps are no longer inspected, since that takes a copy of what trains.");
      }
      try_step();
    });
  } catch (const InputError&) {
    saver_.try_to_save();
    throw;
  } catch (const OutOfMemory& error) {
    saver_.try_to_save();
    if (!fs::exists(folder_.files().checkpoint(step()))) throw;
    throw RunError(error.what(), " Step ", step(), " is saved, and --resume continues from it.");
  }
}

bool Trainer::inspects(std::int64_t number) const {
  return can_inspect_ && (number - 1) % ((options_.steps - 1) / inspections_per_run + 1) == 0;
}

bool Trainer::nothing_comes_between() {
  const std::int64_t next = step() + 1;
  const auto is_due = [&](std::int64_t every) { return every > 0 && next % every == 0; };
  return next < steps_ahead().last && !is_due(options_.checkpoint_every) &&
         !(task_.holds_examples_out() && is_due(options_.validation_every)) &&
         !is_due(options_.preview_every) && !channel_.has_commands() && !channel_.stopping() &&
         !saver_.is_due_by_the_clock(4 * step_time_);
}

void Trainer::try_step() {
  StepWatchers watchers{.inspects = [this](std::int64_t number) { return inspects(number); },
                        .ledger = &ledger_,
                        .persist = [this](const std::function<void()>& stage) { see_through(stage); },
                        .runs_ahead = nothing_comes_between()};
  if (!blocks_reported_) {
    watchers.on_gradients = [&] {
      channel_.report(BlocksEvent{block_states(task_, plan_.get().precision)});
      blocks_reported_ = true;
    };
  }
  const StepEvent event = stepper_.step(channel_, watchers);
  step_time_ = Seconds(event.seconds);
  channel_.report(event);
  if (auto inspection = stepper_.take_inspection()) channel_.report(std::move(*inspection));
}

void Trainer::see_through(const std::function<void()>& stage) {
  // The first failure gives back the allocator's reserve, which may be enough.
  if (!attempt(plan_.get().device, stage)) return;
  const std::string problem = pauses_.wait_out([&]() -> std::string {
    while (const std::optional<Shortage> shortage = attempt(plan_.get().device, stage)) {
      if (make_room_in_update(*shortage)) continue;
      return concat(shortage_in_words(*shortage), "The room for step ", step() + 1,
                    "'s update was taken away in the middle of it. Close other programs.");
    }
    return {};
  });
  if (!problem.empty()) throw RunError(problem, " Earlier checkpoints are whole.");
}

// An update needs no model. The other processes of a team take no orders in the middle of one.
bool Trainer::make_room_in_update(Shortage shortage) {
  if (group_.size() > 1 || !save_memory(concat("step ", step() + 1), shortage, Wanted::room_of_weights))
    return false;
  try {
    attempt(plan_.get().device, [&] { plan_.load(); });
    return true;
  } catch (const InputError&) {
    // The next step meets that again, when the run can be saved.
    return false;
  }
}

bool Trainer::should_stop() const {
  return channel_.stopping() || (options_.stop_after && step() >= *options_.stop_after);
}

void Trainer::obey_commands() {
  do {
    for (const Command command : channel_.take_commands(std::chrono::seconds(pauses_.asked_for() ? 1 : 0))) {
      if (command == Command::save) saver_.try_to_save();
      if (command == Command::preview) try_to_preview();
      pauses_.obey(command);
    }
    // A saved step may be tried meanwhile.
    if (pauses_.asked_for()) stepper_.release_graphs();
    // The next step may be slower than the last.
    saver_.save_by_the_clock(2 * step_time_);
  } while (pauses_.asked_for() && !channel_.stopping());
}

bool Trainer::needs_rescue() const {
  const Progress& progress = stepper_.progress();
  if (progress.hopeless_steps == 0) return false;
  const bool collapsed =
      progress.hopeless_steps == 1 && progress.scaler.enabled && progress.scaler.scale <= 1;
  const bool last_chance = at_end() && progress.updates == 0;
  // Examples that overflow now and then would never train, but are no reason to end a run.
  const bool recurs = progress.lost_steps > 0 && progress.lost_steps % hopeless_steps_to_rescue == 0 &&
                      milestones_.rescues.size() < most_rescues;
  return progress.hopeless_steps == hopeless_steps_to_rescue || collapsed || last_chance || recurs;
}

// Skipped steps change no weight, so the last good state is at hand.
bool Trainer::rescue() {
  channel_.report(ProgressEvent{"looking for the overflow", 0, 1});
  stepper_.forget_graphs();
  std::optional<RescueEvent> rescue;
  // Shares fit together only where all processes have loaded the model alike.
  bool others_reloaded = false;
  const auto reload_others = [&](const std::vector<std::string>& modules) {
    if (plan_.get().sharded) group_.command(GroupCommand::try_in_fp32, modules);
    others_reloaded = !modules.empty();
  };
  try {
    insist("looking for the overflow", Wanted::room_of_weights, [&](bool /*last_try*/) {
      // A search that is cut short may leave some modules in fp32, or none loaded.
      plan_.set_must_reload(true);
      if (others_reloaded) reload_others({});
      rescue = find_overflow(task_, plan_.get().precision, step(), channel_, reload_others);
      plan_.set_must_reload(false);
    });
    if (!rescue) return false;
    if (milestones_.rescues.size() >= most_rescues) {
      throw RunError(rescue->module, " overflows fp16, after ", most_rescues,
                     " rescues already. Resume with precision.base set to ", wider_precisions, ".");
    }
    plan_.move_to_fp32(rescue->moved);
    insist("loading the model", Wanted::room_of_weights, [](bool /*last_try*/) {});
  } catch (const BeyondRescue&) {
    throw;
  } catch (const std::exception&) {
    // The trainables are sound, whether memory, a file or the rescues gave out.
    stepper_.forget_skipped_steps();
    saver_.try_to_save();
    throw;
  }
  stepper_.forget_skipped_steps();
  group_.command(GroupCommand::move_to_fp32, rescue->moved);
  rescue->step = step();
  milestones_.rescues.push_back(*rescue);
  auto& losses = milestones_.validation_losses;
  losses.erase(losses.upper_bound(step()), losses.end());
  milestones_.scores.erase(milestones_.scores.upper_bound(step()), milestones_.scores.end());
  saver_.note_changed();
  blocks_reported_ = false;
  channel_.resumed_at(step());
  channel_.report(*rescue);
  channel_.warn(concat(rescue->module, " overflows fp16. The run takes step ", step() + 1,
                       " again, with these in fp32: ", first_few(rescue->moved), "."));
  return true;
}

void Trainer::fail_if_hopeless_for(std::int64_t steps) const {
  const std::int64_t streak = stepper_.progress().hopeless_steps;
  if (streak < steps) return;
  throw RunError("The loss or its gradients have not been finite since step ", step() - streak + 1, ". ",
                 overflow_remedy(), " An export from well before that step may still be usable.");
}

Trainer::Seconds Trainer::try_to(const char* what, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  try {
    if (!channel_.stopping()) with_plain_errors(work);
  } catch (const Interrupted&) {
    return {};
  } catch (const std::runtime_error& error) {
    channel_.warn(concat("The ", what, " of step ", step(), " was skipped. ", error.what()));
  }
  return std::chrono::steady_clock::now() - start;
}

bool Trainer::validate_if_due() {
  if (!task_.holds_examples_out() || !due(options_.validation_every) ||
      milestones_.validation_losses.contains(step()))
    return false;
  if (validation_time_.count() > 0) saver_.save_by_the_clock(validation_time_);
  std::optional<Validation> measured;
  const auto time = try_to("validation", [&] {
    insist(concat("the validation of step ", step()), Wanted::room_of_weights,
           [&](bool /*last_try*/) { measured = task_.validate(result(), channel_); });
  });
  if (!measured) return false;
  validation_time_ = time;
  if (std::isfinite(measured->loss)) milestones_.validation_losses[step()] = measured->loss;
  channel_.report(ValidationEvent{step(), measured->loss, milestones_.best_step(), measured->perplexity,
                                  measured->preference});
  if (step() == 0 || step() != milestones_.best_step()) return false;
  saver_.note_changed();
  return true;
}

bool Trainer::lacks_previews() const {
  std::error_code absent;
  for (std::size_t index = 0, count = task_.preview_count(); index < count; ++index) {
    if (!fs::exists(folder_.files().preview(step(), index), absent)) return true;
  }
  return false;
}

void Trainer::preview_if_due() {
  if (options_.preview_every > 0 && due(options_.preview_every)) try_to_preview();
}

void Trainer::try_to_preview() {
  saver_.save_by_the_clock(preview_time_ + 2 * step_time_);
  const MemoryPlan before = plan_.get().memory;
  stepper_.release_graphs();
  // The task has thriftier ways of its own. No preview is worth slowing the training for.
  preview_time_ = try_to("preview", [&] {
    const std::optional<Shortage> shortage = attempt(plan_.get().device, [&] {
      plan_.load();
      task_.preview(stepper_.values(options_.previews_average), step(), folder_, channel_);
    });
    if (shortage) {
      throw OutOfMemory(*shortage, "Lower preview.width and preview.height, or for text preview.max_tokens.");
    }
  });
  release_spare_memory(plan_.get().device);
  plan_.note_preview(task_.preview_plan().value_or(before.preview));
  if (plan_.get().memory != before) note_plan(concat("the preview of step ", step()), before);
  note_score();
}

void Trainer::note_score() {
  const StepScore score = task_.score_of_step(step(), folder_.files(), channel_);
  if (score.previews > 0) milestones_.scores[step()] = score;
}

void Trainer::update_suggestion() {
  const auto export_of = [&](std::int64_t saved) {
    const fs::path file = folder_.files().step_export(saved);
    return is_whole_export(file) ? folder_.shown(file).string() : "";
  };
  const Suggestion newest = suggest_step({milestones_.scores, milestones_.validation_losses, export_of});
  if (std::exchange(suggestion_, newest) != newest) channel_.report(SuggestionEvent{newest});
}

void Trainer::report_source_losses() {
  SourceLossesEvent event{step(), ledger_.losses()};
  if (!event.sources.empty()) channel_.report(std::move(event));
}

std::optional<TrialLosses> Trainer::try_out_result() {
  std::optional<TrialLosses> trial;
  try {
    insist("trying out the result", Wanted::room_of_weights,
           [&](bool /*last_try*/) { trial = task_.verify_result(result(), channel_); });
  } catch (const OutOfMemory&) {
    channel_.warn("The result is exported without having been tried out, for lack of memory.");
  }
  return trial;
}

FinishedEvent Trainer::finished(Outcome status, const fs::path& exported) {
  FinishedEvent event{
      .status = status, .step = step(), .exported = exported, .best_step = milestones_.best_step()};
  if (event.best_step > 0) event.best_exported = saver_.export_of(event.best_step);
  update_suggestion();
  if (suggestion_.step > 0) event.suggestion = suggestion_;
  return event;
}

FinishedEvent Trainer::stop() {
  saver_.save();
  if (!due(options_.checkpoint_every)) report_source_losses();
  const fs::path exported = folder_.files().step_export(step());
  return finished(Outcome::stopped, fs::exists(exported) ? folder_.shown(exported) : fs::path());
}

FinishedEvent Trainer::complete() {
  fail_if_hopeless_for(hopeless_steps_to_rescue);
  if (stepper_.progress().updates == 0) {
    throw RunError("Every step overflowed and was skipped, so nothing was learned. Train for more steps. ",
                   "If the loss itself was not finite: ", overflow_remedy());
  }
  if (!stepper_.progress().learned) {
    throw RunError(
        "No update had both a gradient and a learning rate, so nothing was learned. Train beyond the ",
        "warm-up's first step, and see that any masks are not all black.");
  }
  saver_.try_to_save();
  const std::optional<TrialLosses> trial = try_out_result();
  const auto& losses = milestones_.validation_losses;
  if (losses.contains(0) && milestones_.best_step() > 0 &&
      losses.at(milestones_.best_step()) >= losses.at(0)) {
    channel_.warn("No step had a lower validation loss than the start. Try a lower train.learning_rate.");
  }
  FinishedEvent event = finished(Outcome::completed, saver_.export_result());
  event.trial = trial;
  return event;
}

}  // namespace halftune
