#pragma once

#include "ui/state/run_log.h"

// The numbers behind the inspector's panels.
namespace halftune {

using LayerNorms = std::vector<double> InspectionEvent::*;

// On a logarithmic scale that a few extreme layers do not stretch.
struct HeatMap {
  double low = 0;
  double high = 0;
  // A column for each inspection, and from 0 to 1 or NaN for each row. A row is the largest of its layers.
  std::vector<std::vector<double>> columns;
};

HeatMap heat_map(const std::vector<InspectionEvent>& inspections, LayerNorms norms, std::size_t rows);

// The layers that a row covers: from the first, and up to the second.
std::pair<std::size_t, std::size_t> layers_of_row(std::size_t row, std::size_t rows, std::size_t layers);

// Consecutive layers whose paths begin alike, such as those of model.layers.
struct LayerGroup {
  std::string name;
  std::size_t first = 0;
  std::size_t count = 0;
};

std::vector<LayerGroup> layer_groups(const std::vector<std::string>& layers);

constexpr std::size_t timestep_bins = 10;
constexpr double timesteps_per_bin = 100;

// A quarter of them each, up to a limit.
std::pair<std::span<const TimestepLoss>, std::span<const TimestepLoss>> first_and_last_examples(
    const RunLog& log);

// NaN where a bin has no example.
std::array<double, timestep_bins> mean_loss_by_timestep(std::span<const TimestepLoss> examples);

// Of the last few.
StepSeconds mean_step_seconds(const std::vector<InspectionEvent>& inspections);

}  // namespace halftune
