#include "history/step_csv.h"

#include <fmt/core.h>

#include <cmath>

namespace halftune {

std::string step_csv_row(const StepEvent& event) {
  const auto cell = [](double number) { return std::isfinite(number) ? fmt::format("{}", number) : ""; };
  const MemoryUse& memory = event.memory;
  return fmt::format("{},{},{},{},{},{},{},{},{},{},{},{}\n", event.step, cell(event.loss), cell(event.scale),
                     event.skipped, cell(event.seconds), cell(event.gradient_norm), cell(event.learning_rate),
                     memory.on_accelerator ? "vram" : "ram", memory.allocated, memory.reserved, memory.peak,
                     memory.total);
}

}  // namespace halftune
