#include "ui/inspector/summaries.h"

#include <algorithm>
#include <cmath>

namespace halftune {

std::pair<std::size_t, std::size_t> layers_of_row(std::size_t row, std::size_t rows, std::size_t layers) {
  return {row * layers / rows, (row + 1) * layers / rows};
}

std::vector<LayerGroup> layer_groups(const std::vector<std::string>& layers) {
  std::vector<LayerGroup> groups;
  for (std::size_t index = 0; index < layers.size(); ++index) {
    const std::string& path = layers[index];
    const std::string name = path.substr(0, path.find('.', path.find('.') + 1));
    if (groups.empty() || groups.back().name != name) groups.push_back({name, index});
    ++groups.back().count;
  }
  return groups;
}

HeatMap heat_map(const std::vector<InspectionEvent>& inspections, LayerNorms norms, std::size_t rows) {
  HeatMap map;
  std::vector<double> usable;
  for (const InspectionEvent& inspection : inspections) {
    const std::vector<double>& layers = inspection.*norms;
    std::vector<double>& column = map.columns.emplace_back(rows, NAN);
    for (std::size_t row = 0; row < rows; ++row) {
      const auto [first, end] = layers_of_row(row, rows, layers.size());
      for (const double norm : std::span(layers).subspan(first, end - first)) {
        if (std::isfinite(norm) && norm > 0) column[row] = std::fmax(column[row], norm);
      }
      if (!std::isnan(column[row])) usable.push_back(column[row]);
    }
  }
  if (usable.empty()) return map;
  const auto ranked = [&](std::size_t rank) {
    std::ranges::nth_element(usable, usable.begin() + static_cast<std::ptrdiff_t>(rank));
    return usable[rank];
  };
  map.low = ranked(usable.size() / 50);
  map.high = ranked(usable.size() - 1 - usable.size() / 50);
  const double span = std::max(std::log(map.high / map.low), 1e-9);
  for (std::vector<double>& column : map.columns) {
    for (double& cell : column) {
      if (!std::isnan(cell)) cell = std::clamp(std::log(cell / map.low) / span, 0.0, 1.0);
    }
  }
  return map;
}

std::pair<std::span<const TimestepLoss>, std::span<const TimestepLoss>> first_and_last_examples(
    const RunLog& log) {
  const std::size_t count = std::min<std::size_t>((log.examples.size() + 3) / 4, 20'000);
  return {std::span(log.examples).first(count), std::span(log.examples).last(count)};
}

std::array<double, timestep_bins> mean_loss_by_timestep(std::span<const TimestepLoss> examples) {
  std::array<double, timestep_bins> sums{};
  std::array<double, timestep_bins> counts{};
  for (const TimestepLoss& example : examples) {
    if (!std::isfinite(example.loss)) continue;
    const auto bin =
        std::min(static_cast<std::size_t>(example.timestep / timesteps_per_bin), timestep_bins - 1);
    sums.at(bin) += example.loss;
    counts.at(bin) += 1;
  }
  for (std::size_t bin = 0; bin < timestep_bins; ++bin) sums.at(bin) /= counts.at(bin);
  return sums;
}

StepSeconds mean_step_seconds(const std::vector<InspectionEvent>& inspections) {
  const auto recent = std::span(inspections).last(std::min<std::size_t>(inspections.size(), 20));
  StepSeconds mean;
  for (const InspectionEvent& inspection : recent) {
    for (const auto phase :
         {&StepSeconds::inputs, &StepSeconds::forward, &StepSeconds::backward, &StepSeconds::update}) {
      mean.*phase += inspection.seconds.*phase / static_cast<double>(recent.size());
    }
  }
  return mean;
}

}  // namespace halftune
