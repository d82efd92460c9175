#pragma once

#include "run/output_folder.h"

// The steps and strengths of a grid, as people type them.
namespace halftune {

constexpr std::size_t most_grid_images = 200;
constexpr const char* usual_strengths = "0.6, 0.8, 1";

struct GridAxes {
  std::vector<std::int64_t> steps;
  std::vector<double> strengths{1};

  // Images are counted by step, and within it by strength.
  std::size_t size() const { return steps.size() * strengths.size(); }
  std::int64_t step_of(std::size_t image) const { return steps.at(image / strengths.size()); }
  double strength_of(std::size_t image) const { return strengths.at(image % strengths.size()); }
};

// Ascending: those with an export, which outlives its checkpoint. With no export at all, the checkpoints'.
std::vector<std::int64_t> saved_steps(const OutputFolder& output);

// At most eight, evenly spread, with the last among them.
std::vector<std::int64_t> usual_steps(const std::vector<std::int64_t>& saved);

// From numbers between commas or spaces. No text means the usual ones. Throws InputError.
GridAxes parse_grid_axes(std::string_view steps, std::string_view strengths,
                         const std::vector<std::int64_t>& saved, TaskKind task);

}  // namespace halftune
