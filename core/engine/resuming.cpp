#include "engine/resuming.h"

#include "project/snapshot.h"

namespace halftune {
namespace {

bool names_a_place(const std::string& key) {
  return key.ends_with(".path") || key.ends_with(".masks") || key.ends_with(".controls") ||
         key.ends_with(".references") || key.ends_with(".edits") || key == "output.dir" ||
         key == "adapter.init_from" || key == "model.text_encoder" || key == "model.training_adapter";
}

bool allow_earlier_plan(const TrainSettings& now, const TrainSettings& earlier) {
  const auto allows = [&](Switch TrainSettings::* key) {
    return now.*key == Switch::automatic || now.*key == earlier.*key;
  };
  return allows(&TrainSettings::recompute) && allows(&TrainSettings::offload) &&
         now.memory_limit_gib == earlier.memory_limit_gib;
}

// In words; either those that a resume allows, or the others.
std::vector<std::string> changed_settings(const Settings& before, const Settings& after, bool allowed) {
  std::vector<std::string> changes;
  for (const SettingChange& change : compare_settings(before, after)) {
    // Moving a project changes its paths; the fingerprints tell whether anything else did.
    if (names_a_place(change.key) || change.allowed_on_resume != allowed) continue;
    changes.push_back(concat(change.key, " from ", change.before, " to ", change.after));
  }
  return changes;
}

void review_data(const RunRecord& earlier, const RunRecord& fresh, Milestones& milestones, Channel& channel) {
  const bool text = fresh.medium == Medium::text;
  const std::string changes =
      data_changes(earlier.fingerprints.data_entries, fresh.fingerprints.data_entries);
  if (!changes.empty() || fresh.fingerprints.data != earlier.fingerprints.data) {
    channel.warn(concat(text ? "The texts" : "The images or captions", " have changed since the checkpoint (",
                        !changes.empty() ? changes
                        : text           ? "their tokens, repeats or trained parts"
                                         : "their order, repeats or buckets",
                        "). The run goes on with the present ones."));
  }
  if (fresh.fingerprints.vae != earlier.fingerprints.vae) {
    channel.warn("The VAE has changed since the checkpoint. The run goes on with the present one.");
  }
  const auto validates_average = [](const Settings& settings) {
    return settings.output.ema && settings.train.ema_decay > 0;
  };
  if (validates_average(fresh.settings) != validates_average(earlier.settings) &&
      !milestones.validation_losses.empty()) {
    milestones.validation_losses.clear();
    channel.warn(
        "Validation changes between the live weights and their average, so the search for the best step "
        "starts anew.");
  }
  if (fresh.fingerprints.validation != earlier.fingerprints.validation &&
      !milestones.validation_losses.empty()) {
    milestones.validation_losses.clear();
    channel.warn(concat("The validation ", text ? "texts" : "images",
                        " or their encoding have changed, so the search for the best step starts anew."));
  }
}

// Likeness compares only previews of the same prompts, against the same images.
void review_scores(const RunRecord& earlier, const RunRecord& fresh, Checkpoint& checkpoint,
                   Channel& channel) {
  const auto alters_previews = [](const SettingChange& change) {
    return change.key.starts_with("preview.") && change.key != "preview.every" &&
           change.key != "preview.score";
  };
  if (fresh.fingerprints.data == earlier.fingerprints.data &&
      std::ranges::none_of(compare_settings(earlier.settings, fresh.settings), alters_previews))
    return;
  auto& scores = checkpoint.milestones.scores;
  if (std::ranges::any_of(scores, [](const auto& entry) { return entry.second.previews > 0; }))
    channel.warn("The previews or the images have changed, so likeness is compared only from here on.");
  scores.clear();
  scores[checkpoint.progress.step] = {};
}

}  // namespace

std::optional<std::int64_t> stored_first_processes(const OutputFolder& output) {
  // The oldest is the least likely to be damaged. All say the same.
  for (const std::int64_t step : output.checkpoint_steps()) {
    const nlohmann::json run = peek_at_run(output.checkpoint(step));
    if (!run.is_object()) continue;
    const nlohmann::json count = run.value("first_processes", nlohmann::json(1));
    if (count.is_number_integer() && count > 0) return count.get<std::int64_t>();
  }
  return std::nullopt;
}

std::vector<std::string> differing_keys(const Settings& one, const Settings& other) {
  std::vector<std::string> keys;
  for (const SettingChange& change : compare_settings(one, other)) {
    if (!names_a_place(change.key) && change.key != "model.vae") keys.push_back(change.key);
  }
  return keys;
}

void require_own_run(const Job& job, const Project& project, const Checkpoint& checkpoint) {
  const RunRecord earlier = record_from(checkpoint.run);
  if (earlier.project.empty() || earlier.project == project_place(project)) return;
  // A project file may have been renamed or moved.
  if (shares_data(earlier.fingerprints.data_entries, job.fingerprints().data_entries)) return;
  throw InputError(
      job.settings.output.dir.string(), ": its run named \"", job.settings.output.name,
      "\" belongs to another project, with other data. Choose another output.name or output.dir.");
}

void require_resumable(const Job& job, const Checkpoint& checkpoint) {
  const RunRecord earlier = record_from(checkpoint.run);
  const Settings& settings = job.settings;
  if (const std::int64_t step = checkpoint.progress.step; step > job.steps()) {
    const bool by_epochs = settings.train.epochs.has_value();
    const std::string changes =
        by_epochs ? data_changes(earlier.fingerprints.data_entries, job.fingerprints().data_entries) : "";
    throw InputError("The run is already at step ", step, ", past its ", job.steps(), " steps",
                     changes.empty() ? "" : concat(", and its data has changed (", changes, ")"), ". Raise ",
                     by_epochs ? "train.epochs" : "train.steps",
                     ", or use halftune export --step to take an earlier step.");
  }
  if (const auto changes = changed_settings(earlier.settings, settings, /*allowed=*/false);
      !changes.empty()) {
    throw InputError("This run cannot be resumed after changing ", join(changes, ", "),
                     ". Restore the earlier values, or start a new run under another output.name.");
  }
  if (settings.train.first_processes != earlier.settings.train.first_processes) {
    throw InputError(
        settings.output.dir.string(), ": its checkpoints named \"", settings.output.name,
        "\" are of runs that began with different numbers of processes. Remove those of the other run.");
  }
  const Fingerprints prints = job.fingerprints();
  if (prints.training_adapter != earlier.fingerprints.training_adapter) {
    const fs::path& before = earlier.settings.model.training_adapter;
    throw InputError("model.training_adapter: is not the one that this run was trained with (",
                     before.empty() ? "none" : before.string(),
                     "). Restore it, or start a new run under another output.name.");
  }
  if (prints.model != earlier.fingerprints.model) {
    throw InputError(settings.model.path.string(), ": is not the model that this run was trained on (",
                     earlier.settings.model.path.string(), ")",
                     job.medium == Medium::text ? ""
                     : job.family->flow         ? ", or its text encoder has changed"
                                                : ", or its prediction type has changed",
                     ". Restore it, or start a new run under another output.name.");
  }
}

RunRecord continued(RunRecord fresh, Checkpoint& checkpoint, const std::function<bool(const RunPlan&)>& fits,
                    Channel& channel) {
  const RunRecord earlier = record_from(checkpoint.run);
  const Settings& settings = fresh.settings;
  if (const auto changes = changed_settings(earlier.settings, settings, /*allowed=*/true); !changes.empty())
    channel.warn(concat("Changed since the checkpoint: ", join(changes, ", "), "."));
  // Only release 0.1.0 stored no identity.
  if (fresh.fingerprints.scaled && !checkpoint.run.contains("id")) {
    channel.warn(concat(settings.model.path.string(),
                        ": release 0.1.0 ignored the scales in this file, so the ",
                        "run has trained on wrong weights so far. It goes on with the model read rightly. ",
                        "For a sound result, start a new run under another output.name."));
  }
  review_data(earlier, fresh, checkpoint.milestones, channel);
  review_scores(earlier, fresh, checkpoint, channel);
  if (settings.precision.initial_scale != earlier.settings.precision.initial_scale) {
    checkpoint.progress.scaler.scale = settings.precision.initial_scale;
  }

  RunPlan plan = fresh.plan();
  const RunPlan& stored = earlier.plan();
  const bool same_group = plan.processes == stored.processes;
  if (settings.train.threads == 0 && same_group) plan.threads = stored.threads;
  const bool same_precision = settings.precision.base == earlier.settings.precision.base &&
                              settings.precision.floating() == earlier.settings.precision.floating() &&
                              settings.precision.overrides == earlier.settings.precision.overrides;
  if (same_precision) {
    // The model may have a component that the run began without: a head that its configuration calls tied.
    std::erase_if(plan.precision.rules,
                  [](const auto& rule) { return rule.first.find('.') != std::string::npos; });
    for (const auto& [module, rule] : stored.precision.rules) plan.precision.rules[module] = rule;
  } else {
    checkpoint.milestones.rescues.clear();
  }
  if (same_precision && same_group && plan.sharded == stored.sharded &&
      plan.device.type() == stored.device.type() &&
      allow_earlier_plan(settings.train, earlier.settings.train)) {
    RunPlan kept = plan;
    kept.memory = stored.memory;
    // The previews may have grown.
    kept.memory.preview = {stored.memory.preview.prompts_apart || plan.memory.preview.prompts_apart,
                           std::min(stored.memory.preview.tile_side, plan.memory.preview.tile_side)};
    if (fits(kept)) plan = kept;
  }
  if (plan.device.type() != stored.device.type()) {
    channel.warn(
        concat("This run was on ", stored.device.str(), " and continues on ", plan.device.str(), "."));
  }
  if (!same_group) {
    channel.warn(concat("The number of processes was ", stored.processes, " and is now ", plan.processes,
                        ". A step keeps the size that the run began with."));
  }
  fresh.id = earlier.id;
  fresh.plans = earlier.plans;
  if (!is_same_plan(plan, stored)) fresh.plans[checkpoint.progress.step] = plan;
  return fresh;
}

}  // namespace halftune
