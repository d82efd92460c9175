#pragma once

#include <optional>
#include <stop_token>

#include "data/batches.h"
#include "data/dataset.h"
#include "tasks/diffusion/conditioning.h"

namespace halftune {

struct CaptionedPicture : Picture {
  TokenIds tokens;
  std::size_t dataset = 0;
};

// The pictures of all of a project's datasets, and the order in which they are trained on.
class Examples {
 public:
  Examples(const Settings& settings, const DiffusionModel& model, const std::stop_token& stop);

  std::int64_t resolution() const { return resolution_; }
  const std::vector<CaptionedPicture>& pictures() const { return pictures_; }
  const std::vector<CaptionedPicture>& held_out() const { return held_out_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  const BatchPlan& batches() const { return *batches_; }

  // Into pictures().
  std::size_t index_of(const Draw& draw) const { return picture_of_example_[draw.example]; }

 private:
  void hold_out(double share);

  std::int64_t resolution_;
  std::vector<CaptionedPicture> pictures_;
  std::vector<CaptionedPicture> held_out_;
  std::vector<std::string> warnings_;
  std::vector<std::size_t> picture_of_example_;  // repeats written out
  std::optional<BatchPlan> batches_;
};

// Of contents, captions, masks, buckets and repeats, but not of where the files lie.
std::string fingerprint(const std::vector<CaptionedPicture>& pictures);

}  // namespace halftune
