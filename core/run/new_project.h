#pragma once

#include <functional>
#include <string>

#include "run/engine.h"

namespace halftune {

enum class Goal { character, style, object };
constexpr auto spellings(Goal) { return spelled("character", "style", "object"); }

struct NewProject {
  fs::path folder;
  ModelSettings model;
  fs::path data;
  std::string encoding;  // as dataset.encoding
  std::string trigger;
  std::optional<TaskKind> task;  // unset: dpo for preference pairs, and otherwise lora
  Goal goal = Goal::character;
  fs::path controls;    // of a ControlNet; empty: Canny edges
  fs::path references;  // of an edit LoRA
  // Either asks for DreamBooth. With no images there, or no folder, the model will generate some.
  std::string class_prompt;
  fs::path regularization_images;
  // Fetches a model that is named by id, once it is known that the project can be written. Optional.
  std::function<void(const ModelSettings&)> download;
};

struct CreatedProject {
  Project project;
  CheckReport report;
  std::string base_reason;  // of a language or flow model: why precision.base is what it is
};

// Writes a project file with settings chosen for the task, the goal, the model, the data and this machine.
// Never replaces one. Throws InputError or RunError, and then has written nothing.
CreatedProject create_project(const Engine& engine, const NewProject& request,
                              const std::stop_token& stop = {});

// What a model's file name suggests, which is no evidence.
std::optional<Variant> variant_hint(const fs::path& model);

inline bool wants_training_adapter(const FamilySpec& family, Variant variant) {
  return variant == Variant::distilled || family.base_wants_training_adapter;
}

// Copies what is missing of the demo to the folder, and returns its project file. Throws InputError.
fs::path copy_demo(const fs::path& folder, Medium medium = Medium::images);

struct BaseChoice {
  std::optional<BasePrecision> base;  // unset: the model's half precision
  CheckReport report;                 // of the project with that base
  std::string reason;                 // in whole sentences
};

// The most exact form of a frozen model that fits this machine. `check` tries the project with one.
BaseChoice choose_base(const std::function<CheckReport(BasePrecision)>& check,
                       BasePrecision half = BasePrecision::fp16);

inline constexpr std::int64_t smallest_preset_resolution = 512;

// The settings, with what trains, the schedule and the previews chosen for their task and the goal. `report`
// is their check, and tells of the model, the images and the machine. resources/help/init.md sums them up.
Settings with_presets(Settings settings, Goal goal, CheckReport report);

}  // namespace halftune
