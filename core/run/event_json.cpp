#include "run/event_json.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace halftune {

namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json whole_if_possible(double number) {
  return number < 0x1p53 && number == std::floor(number) ? Json(static_cast<std::int64_t>(number))
                                                         : Json(number);
}

Json fields(const ProgressEvent& event) {
  return {{"event", "progress"}, {"activity", event.activity}, {"done", event.done}, {"total", event.total}};
}

Json states_json(const std::vector<ModuleState>& states) {
  Json list = Json::array();
  for (const ModuleState& state : states) {
    list.push_back({{"module", state.module},
                    {"storage", state.storage},
                    {"compute", state.compute},
                    {"gradient", or_null(state.gradient)},
                    {"device", state.device},
                    {"trainable", state.trainable},
                    {"parameters", state.parameters},
                    {"bytes", state.bytes}});
  }
  return list;
}

Json fields(const StartedEvent& event) {
  return {{"event", "started"},
          {"step", event.step},
          {"steps", event.steps},
          {"device", event.device},
          {"threads", event.threads},
          {"recompute", event.recompute},
          {"modules", states_json(event.modules)},
          {"layers", event.layers},
          {"model_fingerprint", event.model_fingerprint},
          {"data_fingerprint", event.data_fingerprint},
          {"libtorch", event.libtorch},
          {"processes", event.processes},
          {"first_processes", event.first_processes},
          {"memory_plan", event.memory_plan},
          {"forecast_bytes", event.forecast_bytes},
          {"run_id", or_null(event.run_id)}};
}

Json fields(const BlocksEvent& event) { return {{"event", "blocks"}, {"blocks", states_json(event.blocks)}}; }

Json fields(const StepEvent& event) {
  Json examples = Json::array();
  for (const ExampleLoss& example : event.examples) {
    examples.push_back({{"timestep", whole_if_possible(example.timestep)}, {"loss", example.loss}});
  }
  const MemoryUse& memory = event.memory;
  Json json = {{"event", "step"},
               {"step", event.step},
               {"loss", event.loss},
               {"scale", whole_if_possible(event.scale)},
               {"skipped", event.skipped},
               {"seconds", event.seconds},
               {"gradient_norm", event.gradient_norm},
               {"learning_rate", event.learning_rate},
               {"memory",
                {{"kind", memory.on_accelerator ? "vram" : "ram"},
                 {"allocated", memory.allocated},
                 {"reserved", memory.reserved},
                 {"peak", memory.peak},
                 {"total", memory.total}}},
               {"examples", examples}};
  if (event.tokens > 0) {
    json["tokens"] = event.tokens;
    json["tokens_per_second"] = static_cast<double>(event.tokens) / event.seconds;
  }
  return json;
}

Json fields(const InspectionEvent& event) {
  const StepSeconds& seconds = event.seconds;
  return {{"event", "inspection"},
          {"step", event.step},
          {"gradient", event.gradient},
          {"update", event.update},
          {"seconds",
           {{"inputs", seconds.inputs},
            {"forward", seconds.forward},
            {"backward", seconds.backward},
            {"update", seconds.update}}}};
}

Json fields(const PreviewEvent& event) {
  Json json = {{"event", "preview"}, {"step", event.step}, {"path", event.path}, {"prompt", event.prompt}};
  if (event.text) json["text"] = *event.text;
  if (event.base_text) json["base_text"] = *event.base_text;
  return json;
}

Json fields(const CheckpointEvent& event) {
  return {{"event", "checkpoint"},
          {"step", event.step},
          {"path", event.path},
          {"export", or_null(event.exported)},
          {"interim", event.interim}};
}

Json fields(const ValidationEvent& event) {
  Json json = {
      {"event", "validation"}, {"step", event.step}, {"loss", event.loss}, {"best_step", event.best_step}};
  if (event.perplexity) json["perplexity"] = *event.perplexity;
  return json;
}

Json fields(const SourceLossesEvent& event) {
  Json sources = Json::array();
  for (const SourceLoss& source : event.sources) {
    sources.push_back({{"path", source.path},
                       {"looks", source.looks},
                       {"loss", source.loss},
                       {"relative", source.relative},
                       {"stands_out", source.stands_out}});
  }
  return {{"event", "source_losses"}, {"step", event.step}, {"sources", sources}};
}

Json fields(const RescueEvent& event) {
  return {{"event", "rescue"}, {"step", event.step}, {"module", event.module}, {"moved", event.moved}};
}

Json fields(const MemoryPlanEvent& event) {
  return {{"event", "memory_plan"},
          {"step", event.step},
          {"activity", event.activity},
          {"memory_plan", event.memory_plan}};
}

Json fields(const PauseEvent& event) {
  Json json = {{"event", "pause"}, {"paused", event.paused}};
  if (!event.problem.empty()) json["problem"] = event.problem;
  return json;
}

Json fields(const WarningEvent& event) { return {{"event", "warning"}, {"message", event.message}}; }

Json fields(const FinishedEvent& event) {
  Json json = {{"event", "finished"},
               {"status", name_of(event.status)},
               {"step", event.step},
               {"export", or_null(event.exported)}};
  if (event.best_step > 0) {
    json["best_step"] = event.best_step;
    json["best_export"] = or_null(event.best_exported);
  }
  if (event.status == Outcome::failed) {
    json["error"] = event.error;
    json["bad_input"] = event.bad_input;
  }
  return json;
}

}  // namespace

nlohmann::ordered_json event_json(const Event& event) {
  return std::visit([](const auto& alternative) { return fields(alternative); }, event);
}

}  // namespace halftune
