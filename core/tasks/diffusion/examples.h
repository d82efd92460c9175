#pragma once

#include "data/batches.h"
#include "data/dataset.h"
#include "tasks/diffusion/conditioning.h"

namespace halftune {

struct CaptionedPicture : Picture {
  TokenIds tokens;
};

// The pictures of all of a project's datasets, and the order in which they are trained on.
class Examples {
 public:
  Examples(const Settings& settings, const DiffusionModel& model, const std::stop_token& stop);

  std::int64_t resolution() const { return resolution_; }
  const std::vector<CaptionedPicture>& pictures() const { return pictures_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  const BatchPlan& batches() const { return *batches_; }
  const CaptionedPicture& of(const Draw& draw) const { return pictures_[picture_of_example_[draw.example]]; }

  // Of contents, captions and buckets, but not of where the files lie.
  std::string fingerprint() const;

 private:
  std::int64_t resolution_;
  std::vector<CaptionedPicture> pictures_;
  std::vector<std::string> warnings_;
  std::vector<std::size_t> picture_of_example_;  // repeats written out
  std::optional<BatchPlan> batches_;
};

}  // namespace halftune
