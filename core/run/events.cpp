#include "run/events.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "base/choices.h"

namespace halftune {

constexpr auto spellings(Outcome) { return spelled("completed", "stopped", "failed"); }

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

Json fields(const StartedEvent& event) {
  Json modules = Json::array();
  for (const ModuleState& state : event.modules) {
    modules.push_back({{"module", state.module},
                       {"storage", state.storage},
                       {"compute", state.compute},
                       {"device", state.device},
                       {"trainable", state.trainable},
                       {"parameters", state.parameters},
                       {"bytes", state.bytes}});
  }
  return {{"event", "started"},     {"step", event.step},       {"steps", event.steps},
          {"device", event.device}, {"threads", event.threads}, {"recompute", event.recompute},
          {"modules", modules}};
}

Json fields(const StepEvent& event) {
  const MemoryUse& memory = event.memory;
  return {{"event", "step"},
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
            {"total", memory.total}}}};
}

Json fields(const PreviewEvent& event) {
  return {{"event", "preview"}, {"step", event.step}, {"path", event.path}, {"prompt", event.prompt}};
}

Json fields(const CheckpointEvent& event) {
  return {{"event", "checkpoint"},
          {"step", event.step},
          {"path", event.path},
          {"export", or_null(event.exported)}};
}

Json fields(const PauseEvent& event) { return {{"event", "pause"}, {"paused", event.paused}}; }

Json fields(const WarningEvent& event) { return {{"event", "warning"}, {"message", event.message}}; }

Json fields(const FinishedEvent& event) {
  Json json = {{"event", "finished"},
               {"status", name_of(event.status)},
               {"step", event.step},
               {"export", or_null(event.exported)}};
  if (event.status == Outcome::failed) json["error"] = event.error;
  return json;
}

}  // namespace

nlohmann::ordered_json event_json(const Event& event) {
  return std::visit([](const auto& alternative) { return fields(alternative); }, event);
}

}  // namespace halftune
