#pragma once

#include "run/likeness.h"
#include "run/output_folder.h"
#include "tasks/images/image_job.h"
#include "tasks/images/likeness/training_likeness.h"

namespace halftune {

// Scores a run's previews whenever the model for it is on this machine. It is loaded for one image at a time.
// Nothing here throws: the first failure is a warning, and ends the scoring.
class PreviewScorer {
 public:
  // Downloads the model, if the settings insist on scores. The job must outlive it.
  PreviewScorer(const ImageJob& job, Channel& channel);

  std::optional<PreviewScore> score(const Image& preview, std::int64_t step, std::size_t prompt,
                                    Channel& channel);

  // Previews that an earlier process made are read from their files. Empty unless each prompt has a score.
  StepScore score_of_step(std::int64_t step, const OutputFolder& output, Channel& channel);

 private:
  void try_to(const std::function<void()>& work, Channel& channel);

  const ImageJob& job_;
  std::optional<TrainingLikeness> training_;
  std::map<std::pair<std::int64_t, std::size_t>, PreviewScore> scores_;  // by step and prompt
  bool has_failed_ = false;
  bool has_told_of_copy_ = false;
};

}  // namespace halftune
