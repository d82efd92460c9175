#include <nlohmann/json.hpp>

#include <limits>

#include "run/event_json.h"

namespace halftune {
namespace {

// Fills in the parts of an event from the fields that event_json gives them.
class FieldReader {
 public:
  using Object = nlohmann::ordered_json;

  explicit FieldReader(const Object& object) : fields_(object.get_ref<const Object::object_t&>()) {}

  template <typename Value>
  void operator()(const std::string& name, Value& value) const {
    if (const auto found = fields_.find(name); found != fields_.end()) read(found->second, value);
  }

 private:
  static void read(const Object& json, bool& value) { value = json.get<bool>(); }
  static void read(const Object& json, std::int64_t& value) { value = json.get<std::int64_t>(); }

  static void read(const Object& json, double& value) {
    value = json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
  }

  static void read(const Object& json, std::string& value) {
    value = json.is_null() ? "" : json.get<std::string>();
  }

  // An outcome that this release does not know must not pass for a success.
  static void read(const Object& json, Outcome& value) {
    value = parse_choice<Outcome>(json.get<std::string>()).value_or(Outcome::failed);
  }

  template <typename Value>
  static void read(const Object& json, std::optional<Value>& value) {
    read(json, value.emplace());
  }

  template <typename Item>
  static void read(const Object& json, std::vector<Item>& items) {
    for (const Object& item : json.get_ref<const Object::array_t&>()) read(item, items.emplace_back());
  }

  static void read(const Object& json, ModuleState& state) {
    const FieldReader field(json);
    field("module", state.module);
    field("storage", state.storage);
    field("compute", state.compute);
    field("gradient", state.gradient);
    field("device", state.device);
    field("trainable", state.trainable);
    field("parameters", state.parameters);
    field("bytes", state.bytes);
  }

  static void read(const Object& json, MemoryUse& memory) {
    const FieldReader field(json);
    std::string kind;
    field("kind", kind);
    memory.on_accelerator = kind == "vram";
    field("allocated", memory.allocated);
    field("reserved", memory.reserved);
    field("peak", memory.peak);
    field("total", memory.total);
  }

  static void read(const Object& json, ExampleLoss& example) {
    const FieldReader field(json);
    field("timestep", example.timestep);
    field("loss", example.loss);
  }

  static void read(const Object& json, SourceLoss& source) {
    const FieldReader field(json);
    field("path", source.path);
    field("looks", source.looks);
    field("loss", source.loss);
    field("relative", source.relative);
    field("stands_out", source.stands_out);
  }

  static void read(const Object& json, StepSeconds& seconds) {
    const FieldReader field(json);
    field("inputs", seconds.inputs);
    field("forward", seconds.forward);
    field("backward", seconds.backward);
    field("update", seconds.update);
  }

  const Object::object_t& fields_;
};

ProgressEvent progress_from(const FieldReader& field) {
  ProgressEvent event;
  field("activity", event.activity);
  field("done", event.done);
  field("total", event.total);
  return event;
}

StartedEvent started_from(const FieldReader& field) {
  StartedEvent event;
  field("step", event.step);
  field("steps", event.steps);
  field("device", event.device);
  field("threads", event.threads);
  field("recompute", event.recompute);
  field("modules", event.modules);
  field("layers", event.layers);
  field("model_fingerprint", event.model_fingerprint);
  field("data_fingerprint", event.data_fingerprint);
  field("libtorch", event.libtorch);
  field("processes", event.processes);
  field("first_processes", event.first_processes);
  field("memory_plan", event.memory_plan);
  field("forecast_bytes", event.forecast_bytes);
  field("run_id", event.run_id);
  return event;
}

BlocksEvent blocks_from(const FieldReader& field) {
  BlocksEvent event;
  field("blocks", event.blocks);
  return event;
}

StepEvent step_from(const FieldReader& field) {
  StepEvent event;
  field("step", event.step);
  field("loss", event.loss);
  field("scale", event.scale);
  field("skipped", event.skipped);
  field("seconds", event.seconds);
  field("gradient_norm", event.gradient_norm);
  field("learning_rate", event.learning_rate);
  field("memory", event.memory);
  field("examples", event.examples);
  field("tokens", event.tokens);
  return event;
}

InspectionEvent inspection_from(const FieldReader& field) {
  InspectionEvent event;
  field("step", event.step);
  field("gradient", event.gradient);
  field("update", event.update);
  field("seconds", event.seconds);
  return event;
}

PreviewEvent preview_from(const FieldReader& field) {
  PreviewEvent event;
  field("step", event.step);
  field("path", event.path);
  field("prompt", event.prompt);
  field("text", event.text);
  field("base_text", event.base_text);
  return event;
}

CheckpointEvent checkpoint_from(const FieldReader& field) {
  CheckpointEvent event;
  field("step", event.step);
  field("path", event.path);
  field("export", event.exported);
  field("interim", event.interim);
  return event;
}

ValidationEvent validation_from(const FieldReader& field) {
  ValidationEvent event;
  field("step", event.step);
  field("loss", event.loss);
  field("best_step", event.best_step);
  field("perplexity", event.perplexity);
  return event;
}

SourceLossesEvent source_losses_from(const FieldReader& field) {
  SourceLossesEvent event;
  field("step", event.step);
  field("sources", event.sources);
  return event;
}

RescueEvent rescue_from(const FieldReader& field) {
  RescueEvent event;
  field("step", event.step);
  field("module", event.module);
  field("moved", event.moved);
  return event;
}

MemoryPlanEvent memory_plan_from(const FieldReader& field) {
  MemoryPlanEvent event;
  field("step", event.step);
  field("activity", event.activity);
  field("memory_plan", event.memory_plan);
  return event;
}

PauseEvent pause_from(const FieldReader& field) {
  PauseEvent event;
  field("paused", event.paused);
  field("problem", event.problem);
  return event;
}

WarningEvent warning_from(const FieldReader& field) {
  WarningEvent event;
  field("message", event.message);
  return event;
}

FinishedEvent finished_from(const FieldReader& field) {
  FinishedEvent event;
  field("status", event.status);
  field("step", event.step);
  field("export", event.exported);
  field("error", event.error);
  field("bad_input", event.bad_input);
  field("best_step", event.best_step);
  field("best_export", event.best_exported);
  return event;
}

}  // namespace

std::optional<Event> event_from_json(const nlohmann::ordered_json& json) {
  const FieldReader field(json);
  std::string kind;
  field("event", kind);
  if (kind == "progress") return progress_from(field);
  if (kind == "started") return started_from(field);
  if (kind == "blocks") return blocks_from(field);
  if (kind == "step") return step_from(field);
  if (kind == "inspection") return inspection_from(field);
  if (kind == "preview") return preview_from(field);
  if (kind == "checkpoint") return checkpoint_from(field);
  if (kind == "validation") return validation_from(field);
  if (kind == "source_losses") return source_losses_from(field);
  if (kind == "rescue") return rescue_from(field);
  if (kind == "memory_plan") return memory_plan_from(field);
  if (kind == "pause") return pause_from(field);
  if (kind == "warning") return warning_from(field);
  if (kind == "finished") return finished_from(field);
  return std::nullopt;
}

}  // namespace halftune
