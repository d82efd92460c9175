#pragma once

#include "results/grid_axes.h"
#include "results/trial_request.h"

namespace halftune {

// One prompt and seed, at several saved steps and strengths. Everything throws as the engine does.
class Grid {
 public:
  // The trial's own step and strength are not used.
  Grid(const Engine& engine, TrialRequest trial, GridAxes axes);

  // With the model's defaults, and the seed.
  const PreviewSettings& settings() const { return trial_.project.settings.preview; }

  // Writes a PNG file for each image, in the axes' order. A control or reference is on its left, as in a
  // preview. `written` gets the index of each, once it is whole.
  void generate(const std::vector<fs::path>& files, Channel& channel,
                const std::function<void(std::size_t)>& written) const;

  // Of those files: a column for each step, and a row for each strength.
  Image sheet(const std::vector<fs::path>& files) const;

 private:
  SampleRequest request_for(std::size_t image) const;
  std::string subtitle() const;

  const Engine& engine_;
  TrialRequest trial_;
  GridAxes axes_;
  ModelSummary model_;
};

}  // namespace halftune
