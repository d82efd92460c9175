#include "tasks/run_record.h"

#include <random>

#include "base/hash.h"
#include "project/snapshot.h"

namespace halftune {
namespace {

nlohmann::json plan_json(const RunPlan& plan) {
  nlohmann::json precision;
  for (const auto& [module, rule] : plan.precision.rules) {
    precision[module] = {{"storage", name_of(rule.storage)},
                         {"reason", rule.reason},
                         {"quantisation", name_of(rule.quantisation)}};
  }
  return {{"device", plan.device.str()},
          {"threads", plan.threads},
          {"recompute", !plan.memory.recomputed.empty()},
          {"recomputed", plan.memory.recomputed.paths()},
          {"offloaded", plan.memory.offloaded.paths()},
          {"prompts_apart", plan.memory.preview.prompts_apart},
          {"tile_side", plan.memory.preview.tile_side},
          {"precision", precision},
          {"matmul", name_of(plan.precision.matmul)},
          {"processes", plan.processes},
          {"sharded", plan.sharded}};
}

RunPlan plan_from(const nlohmann::json& json) {
  RunPlan plan{at::Device(json.at("device").get<std::string>()), json.at("threads")};
  // A record with no list recomputed every block or none.
  const BlockSet unlisted = json.at("recompute").get<bool>() ? BlockSet::all() : BlockSet();
  plan.memory = {BlockSet(json.value("recomputed", unlisted.paths())),
                 BlockSet(json.value("offloaded", std::vector<std::string>())),
                 {json.value("prompts_apart", false), json.value("tile_side", decode_tile_sides.front())}};
  plan.processes = json.value("processes", std::int64_t{1});
  plan.sharded = json.value("sharded", false);
  plan.precision.matmul = parse_choice<Matmul>(json.value("matmul", "half")).value();
  for (const auto& [module, rule] : json.at("precision").items()) {
    plan.precision.rules[module] = {parse_choice<Precision>(rule.at("storage").get<std::string>()).value(),
                                    rule.at("reason"),
                                    parse_choice<Quantisation>(rule.value("quantisation", "none")).value()};
  }
  return plan;
}

}  // namespace

std::string new_run_id() {
  std::random_device random;
  return Hasher().add(concat(random(), " ", random(), " ", random(), " ", random())).hex();
}

std::string project_place(const Project& project) {
  return Hasher().add(project.file.lexically_relative(project.settings.output.dir).string()).hex();
}

nlohmann::json record_json(const RunRecord& record) {
  nlohmann::json plans = nlohmann::json::array();
  for (const auto& [step, plan] : record.plans) {
    plans.push_back({{"after_step", step}, {"plan", plan_json(plan)}});
  }
  return {{"id", record.id},
          {"project", record.project},
          {"settings", to_snapshot(record.settings)},
          {"first_processes", record.settings.train.first_processes},
          {"medium", name_of(record.medium)},
          {"model", record.fingerprints.model},
          {"data", record.fingerprints.data},
          {"plans", plans},
          {"task", record.task},
          {"data_entries", record.fingerprints.data_entries},
          {"vae", record.fingerprints.vae},
          {"training_adapter", record.fingerprints.training_adapter},
          {"validation", record.fingerprints.validation}};
}

RunRecord record_from(const nlohmann::json& json) {
  RunRecord record{
      .settings = from_snapshot(json.at("settings")),
      .medium = parse_choice<Medium>(json.value("medium", "")).value_or(Medium::images),
      .fingerprints = {json.at("model"), json.at("data"), json.value("vae", ""), json.value("validation", ""),
                       json.value("data_entries", std::vector<DataEntry>()),
                       json.value("training_adapter", "")},
      .task = json.at("task")};
  // Release 0.1.0 stored none. However often such a checkpoint is resumed, it gives the same.
  record.id = json.contains("id") ? json.at("id").get<std::string>() : Hasher().add(json.dump()).hex();
  record.project = json.value("project", "");
  record.settings.train.first_processes = json.value("first_processes", std::int64_t{1});
  for (const auto& entry : json.at("plans")) {
    record.plans[entry.at("after_step")] = plan_from(entry.at("plan"));
  }
  return record;
}

bool is_same_plan(const RunPlan& one, const RunPlan& other) { return plan_json(one) == plan_json(other); }

}  // namespace halftune
