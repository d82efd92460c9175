#include "history/step_csv.h"

#include <fmt/core.h>

#include <cmath>

namespace halftune {

std::string step_csv_heading(Medium medium) {
  return fmt::format(
      "step,loss,scale,skipped,seconds,gradient_norm,learning_rate,memory_kind,memory_allocated,"
      "memory_reserved,memory_peak,memory_total{}\n",
      medium == Medium::text ? ",tokens,tokens_per_second" : "");
}

std::string step_csv_row(const StepEvent& event, Medium medium) {
  const auto cell = [](double number) { return std::isfinite(number) ? fmt::format("{}", number) : ""; };
  const MemoryUse& memory = event.memory;
  const std::string tokens =
      medium == Medium::text
          ? fmt::format(",{},{}", event.tokens, cell(static_cast<double>(event.tokens) / event.seconds))
          : "";
  return fmt::format("{},{},{},{},{},{},{},{},{},{},{},{}{}\n", event.step, cell(event.loss),
                     cell(event.scale), event.skipped, cell(event.seconds), cell(event.gradient_norm),
                     cell(event.learning_rate), memory.on_accelerator ? "vram" : "ram", memory.allocated,
                     memory.reserved, memory.peak, memory.total, tokens);
}

}  // namespace halftune
