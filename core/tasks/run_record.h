#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "project/project.h"
#include "train/run_plan.h"

namespace halftune {

// Enough of one file of a dataset to tell later what became of it.
struct DataEntry {
  static constexpr std::size_t digits = 12;

  std::string name;
  std::string content;  // both are short hashes
  std::string caption;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataEntry, name, content, caption)

// Such as "added: a.jpg; new caption: b.jpg". Empty if files were at most moved or renamed.
std::string data_changes(const std::vector<DataEntry>& before, const std::vector<DataEntry>& after);

bool shares_data(const std::vector<DataEntry>& one, const std::vector<DataEntry>& other);

// What a checkpoint remembers of its run.

struct Fingerprints {
  std::string model;
  std::string data;
  std::string vae;
  std::string validation;  // of what the validation loss depends on and a resume may change
  std::vector<DataEntry> data_entries;
  std::string training_adapter;  // empty if there is none
  bool scaled = false;           // whether the model's file has scales; not stored
};

struct RunRecord {
  Settings settings;
  Medium medium = Medium::images;
  Fingerprints fingerprints;
  std::map<std::int64_t, RunPlan> plans;  // by the step after which each applies
  nlohmann::json task;
  std::string id;       // see StartedEvent::run_id
  std::string project;  // a hash of its file's path from the output folder; empty if that is not known

  const RunPlan& plan() const { return plans.rbegin()->second; }
};

std::string new_run_id();

// For RunRecord::project.
std::string project_place(const Project& project);

nlohmann::json record_json(const RunRecord& record);
RunRecord record_from(const nlohmann::json& json);

// Whether a record would store them alike.
bool is_same_plan(const RunPlan& one, const RunPlan& other);

}  // namespace halftune
