#include "run/event_json.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <limits>

namespace halftune {
namespace {

using Json = nlohmann::ordered_json;

enum class Form { plain, null_if_empty, whole_if_possible };

// Carries the fields that `describe` names into a JSON object, or out of one.
class Fields {
 public:
  template <typename Part>
  static Json json_of(Part& part) {
    Fields fields;
    describe(fields, part);
    return std::move(fields.written_);
  }

  // False if the object is another kind of event.
  template <typename Part>
  static bool fill(Part& part, const Json& json) {
    Fields fields;
    fields.given_ = &json.get_ref<const Json::object_t&>();
    describe(fields, part);
    return !fields.is_other_event_;
  }

  void event(const std::string& name) {
    std::string kind = given_ == nullptr ? name : "";
    (*this)("event", kind);
    is_other_event_ = kind != name;
  }

  // Whether the fields that follow are left out. Reading looks for them all.
  bool omits(bool when_writing) const { return given_ == nullptr && when_writing; }

  template <typename Value>
  void operator()(const std::string& name, Value& value, Form form = Form::plain) {
    if (given_ == nullptr) {
      written_[name] = in_form(encode(value), form);
    } else if (const auto found = given_->find(name); found != given_->end() && !is_other_event_) {
      decode(found->second, value);
    }
  }

  template <typename Value>
  void operator()(const std::string& name, std::optional<Value>& value) {
    if (given_ != nullptr && given_->count(name) > 0) value.emplace();
    if (value) (*this)(name, *value);
  }

  // A part whose fields stand among its owner's. `telling` is one of them.
  template <typename Part>
  void inlined(const std::string& telling, std::optional<Part>& part) {
    if (given_ != nullptr && given_->count(telling) > 0) part.emplace();
    if (part) describe(*this, *part);
  }

 private:
  static Json in_form(Json json, Form form) {
    if (form == Form::null_if_empty && json == Json("")) return nullptr;
    if (form != Form::whole_if_possible) return json;
    const auto number = json.get<double>();
    return std::abs(number) < 0x1p53 && number == std::floor(number) ? Json(static_cast<std::int64_t>(number))
                                                                     : json;
  }

  template <typename Value>
  static Json encode(Value& value) {
    if constexpr (std::is_enum_v<Value>) {
      return name_of(value);
    } else if constexpr (std::is_aggregate_v<Value>) {
      return json_of(value);
    } else {
      return value;
    }
  }

  template <typename Item>
  static Json encode(std::vector<Item>& items) {
    Json list = Json::array();
    for (Item& item : items) list.push_back(encode(item));
    return list;
  }

  static void decode(const Json& json, bool& value) { json.get_to(value); }
  static void decode(const Json& json, std::int64_t& value) { json.get_to(value); }
  static void decode(const Json& json, std::string& value) {
    value = json.is_null() ? "" : json.get<std::string>();
  }

  static void decode(const Json& json, double& value) {
    value = json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
  }

  // An outcome that this release does not know must not pass for a success.
  static void decode(const Json& json, Outcome& value) {
    value = parse_choice<Outcome>(json.get<std::string>()).value_or(Outcome::failed);
  }

  template <typename Item>
  static void decode(const Json& json, std::vector<Item>& items) {
    for (const Json& item : json.get_ref<const Json::array_t&>()) decode(item, items.emplace_back());
  }

  template <typename Part>
  static void decode(const Json& json, Part& part) {
    fill(part, json);
  }

  Json written_;
  const Json::object_t* given_ = nullptr;
  bool is_other_event_ = false;
};

void describe(Fields& field, ModuleState& state) {
  field("module", state.module);
  field("storage", state.storage);
  field("compute", state.compute);
  field("gradient", state.gradient, Form::null_if_empty);
  field("device", state.device);
  field("trainable", state.trainable);
  field("parameters", state.parameters);
  field("bytes", state.bytes);
}

void describe(Fields& field, MemoryUse& memory) {
  std::string kind = memory.on_accelerator ? "vram" : "ram";
  field("kind", kind);
  memory.on_accelerator = kind == "vram";
  field("allocated", memory.allocated);
  field("reserved", memory.reserved);
  field("peak", memory.peak);
  field("total", memory.total);
}

void describe(Fields& field, ExampleLoss& example) {
  field("timestep", example.timestep, Form::whole_if_possible);
  field("loss", example.loss);
}

void describe(Fields& field, Preference& preference) {
  field("margin", preference.margin);
  field("win_rate", preference.win_rate);
  field("chosen_reward", preference.chosen_reward);
  field("rejected_reward", preference.rejected_reward);
}

void describe(Fields& field, StepSeconds& seconds) {
  field("inputs", seconds.inputs);
  field("forward", seconds.forward);
  field("backward", seconds.backward);
  field("update", seconds.update);
}

void describe(Fields& field, SourceLoss& source) {
  field("path", source.path);
  field("looks", source.looks);
  field("loss", source.loss);
  field("relative", source.relative);
  field("stands_out", source.stands_out);
}

void describe(Fields& field, PreviewScore& score) {
  field("likeness", score.likeness);
  field("nearest", score.nearest);
  field("nearest_likeness", score.nearest_likeness);
  field("copy", score.copy);
}

void describe(Fields& field, Suggestion& suggestion) {
  field("suggested_step", suggestion.step);
  field("suggested_export", suggestion.exported, Form::null_if_empty);
  field("reason", suggestion.reason);
  field("trust", suggestion.trust);
}

void describe(Fields& field, ProgressEvent& event) {
  field.event("progress");
  field("activity", event.activity);
  field("done", event.done);
  field("total", event.total);
}

void describe(Fields& field, StartedEvent& event) {
  field.event("started");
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
  field("run_id", event.run_id, Form::null_if_empty);
  field("steps_per_epoch", event.steps_per_epoch);
}

void describe(Fields& field, BlocksEvent& event) {
  field.event("blocks");
  field("blocks", event.blocks);
}

void describe(Fields& field, StepEvent& event) {
  field.event("step");
  field("step", event.step);
  field("loss", event.loss);
  field("scale", event.scale, Form::whole_if_possible);
  field("skipped", event.skipped);
  field("seconds", event.seconds);
  field("gradient_norm", event.gradient_norm);
  field("learning_rate", event.learning_rate);
  field("memory", event.memory);
  field("examples", event.examples);
  field.inlined("margin", event.preference);
  if (field.omits(event.tokens <= 0)) return;
  field("tokens", event.tokens);
  double rate = static_cast<double>(event.tokens) / event.seconds;
  field("tokens_per_second", rate);
}

void describe(Fields& field, InspectionEvent& event) {
  field.event("inspection");
  field("step", event.step);
  field("gradient", event.gradient);
  field("update", event.update);
  field("seconds", event.seconds);
}

void describe(Fields& field, PreviewEvent& event) {
  field.event("preview");
  field("step", event.step);
  field("path", event.path);
  field("prompt", event.prompt);
  field("text", event.text);
  field("base_text", event.base_text);
  field.inlined("likeness", event.score);
}

void describe(Fields& field, CheckpointEvent& event) {
  field.event("checkpoint");
  field("step", event.step);
  field("path", event.path);
  field("export", event.exported, Form::null_if_empty);
  field("interim", event.interim);
}

void describe(Fields& field, ValidationEvent& event) {
  field.event("validation");
  field("step", event.step);
  field("loss", event.loss);
  field("best_step", event.best_step);
  field("perplexity", event.perplexity);
  field.inlined("margin", event.preference);
}

void describe(Fields& field, SuggestionEvent& event) {
  field.event("suggestion");
  describe(field, event.suggestion);
}

void describe(Fields& field, SourceLossesEvent& event) {
  field.event("source_losses");
  field("step", event.step);
  field("sources", event.sources);
}

void describe(Fields& field, RescueEvent& event) {
  field.event("rescue");
  field("step", event.step);
  field("module", event.module);
  field("moved", event.moved);
}

void describe(Fields& field, MemoryPlanEvent& event) {
  field.event("memory_plan");
  field("step", event.step);
  field("activity", event.activity);
  field("memory_plan", event.memory_plan);
}

void describe(Fields& field, PauseEvent& event) {
  field.event("pause");
  field("paused", event.paused);
  if (!field.omits(event.problem.empty())) field("problem", event.problem);
}

void describe(Fields& field, WarningEvent& event) {
  field.event("warning");
  field("message", event.message);
}

void describe(Fields& field, FinishedEvent& event) {
  field.event("finished");
  field("status", event.status);
  field("step", event.step);
  field("export", event.exported, Form::null_if_empty);
  if (!field.omits(event.best_step <= 0)) {
    field("best_step", event.best_step);
    field("best_export", event.best_exported, Form::null_if_empty);
  }
  field.inlined("suggested_step", event.suggestion);
  if (field.omits(event.status != Outcome::failed)) return;
  field("error", event.error);
  field("bad_input", event.bad_input);
}

template <typename... Kinds>
std::optional<Event> first_that_fits(const Json& json, std::type_identity<std::variant<Kinds...>> /*kinds*/) {
  std::optional<Event> found;
  const auto fits = [&](auto event) { return Fields::fill(event, json) && (found = std::move(event)); };
  (fits(Kinds()) || ...);
  return found;
}

}  // namespace

Json event_json(Event event) {
  return std::visit([](auto& alternative) { return Fields::json_of(alternative); }, event);
}

std::optional<Event> event_from_json(const Json& json) {
  return first_that_fits(json, std::type_identity<Event>());
}

}  // namespace halftune
