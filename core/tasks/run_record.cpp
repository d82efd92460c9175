#include "tasks/run_record.h"

#include "project/snapshot.h"

namespace halftune {
namespace {

nlohmann::json plan_json(const RunPlan& plan) {
  nlohmann::json precision;
  for (const auto& [module, rule] : plan.precision.rules) {
    precision[module] = {{"storage", name_of(rule.storage)}, {"reason", rule.reason}};
  }
  return {{"device", plan.device.str()},
          {"threads", plan.threads},
          {"recompute", plan.recompute},
          {"precision", precision}};
}

RunPlan plan_from(const nlohmann::json& json) {
  RunPlan plan{at::Device(json.at("device").get<std::string>()), json.at("threads"), json.at("recompute")};
  for (const auto& [module, rule] : json.at("precision").items()) {
    plan.precision.rules[module] = {parse_choice<Precision>(rule.at("storage").get<std::string>()).value(),
                                    rule.at("reason")};
  }
  return plan;
}

void review_settings(const Settings& before, const Settings& after, Channel& channel) {
  std::vector<std::string> allowed;
  std::vector<std::string> refused;
  for (const SettingChange& change : compare_settings(before, after)) {
    // Moving a project changes its paths; the fingerprints tell whether anything else did.
    if (change.key.ends_with(".path") || change.key == "output.dir" || change.key == "adapter.init_from") {
      continue;
    }
    (change.allowed_on_resume ? allowed : refused)
        .push_back(concat(change.key, " from ", change.before, " to ", change.after));
  }
  if (!refused.empty()) {
    throw InputError("This run cannot be resumed after changing ", join(refused, ", "),
                     ". Restore the earlier values, or start a new run under another output.name.");
  }
  if (!allowed.empty()) channel.warn(concat("Changed since the checkpoint: ", join(allowed, ", "), "."));
}

}  // namespace

nlohmann::json record_json(const RunRecord& record) {
  nlohmann::json plans = nlohmann::json::array();
  for (const auto& [step, plan] : record.plans) {
    plans.push_back({{"after_step", step}, {"plan", plan_json(plan)}});
  }
  return {{"settings", to_snapshot(record.settings)},
          {"model", record.model_fingerprint},
          {"data", record.data_fingerprint},
          {"plans", plans},
          {"task", record.task}};
}

RunRecord record_from(const nlohmann::json& json) {
  RunRecord record{
      from_snapshot(json.at("settings")), json.at("model"), json.at("data"), {}, json.at("task")};
  for (const auto& entry : json.at("plans")) {
    record.plans[entry.at("after_step")] = plan_from(entry.at("plan"));
  }
  return record;
}

std::optional<Checkpoint> newest_checkpoint(const OutputFolder& output,
                                            const std::function<void(std::string)>& warn) {
  std::vector<std::int64_t> steps = output.checkpoint_steps();
  for (; !steps.empty(); steps.pop_back()) {
    try {
      return read_checkpoint(output.checkpoint(steps.back()));
    } catch (const LaterFormatError&) {
      throw;
    } catch (const InputError&) {
      const std::string path = output.checkpoint(steps.back()).string();
      if (steps.size() == 1) {
        throw InputError(path,
                         ": is damaged, and there is no earlier checkpoint. Start a new run under another ",
                         "output.name; adapter.init_from can continue from an exported step.");
      }
      warn(path + ": is damaged, so the checkpoint before it is used.");
    }
  }
  return std::nullopt;
}

RunRecord continued(RunRecord fresh, const RunRecord& earlier, std::int64_t step, Channel& channel) {
  const Settings& settings = fresh.settings;
  review_settings(earlier.settings, settings, channel);
  if (fresh.model_fingerprint != earlier.model_fingerprint) {
    throw InputError(
        settings.model.path.string(), ": is not the model that this run was trained on (",
        earlier.settings.model.path.string(),
        "), or its prediction type has changed. Restore it, or start a new run under another output.name.");
  }
  if (fresh.data_fingerprint != earlier.data_fingerprint) {
    channel.warn(
        "The pictures or captions have changed since the checkpoint. The run goes on with the present ones.");
  }

  RunPlan plan = fresh.plan();
  const RunPlan& stored = earlier.plan();
  if (settings.train.threads == 0) plan.threads = stored.threads;
  if (settings.train.recompute == Switch::automatic && plan.device.type() == stored.device.type()) {
    plan.recompute = stored.recompute;
  }
  if (settings.precision.base == earlier.settings.precision.base &&
      settings.precision.overrides == earlier.settings.precision.overrides) {
    plan.precision = stored.precision;
  }
  if (plan.device.type() != stored.device.type()) {
    channel.warn(concat("This run was on ", stored.device.str(), " and goes on on ", plan.device.str(), "."));
  }
  fresh.plans = earlier.plans;
  if (plan_json(plan) != plan_json(stored)) fresh.plans[step] = plan;
  return fresh;
}

}  // namespace halftune
