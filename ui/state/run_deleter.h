#pragma once

#include "results/deletion.h"
#include "ui/state/studio.h"

namespace halftune {

// Says what would go, asks, deletes, and posts a notice either way.
class RunDeleter {
 public:
  RunDeleter(Studio& studio, QWidget* parent, std::function<void()> deleted = {});

  void offer_runs(const std::vector<std::int64_t>& ids);
  // Of the run that last trained under that name. With no step, all but those worth keeping are ticked.
  void offer_steps(const OutputSettings& output, std::optional<std::int64_t> id, std::int64_t step = 0);

 private:
  void confirm_runs(const std::vector<StoredRun>& runs, const FileSet& files);
  void remove_runs(const std::vector<StoredRun>& runs, Deleting what);
  void remove_steps(const StoredRun& run, const std::vector<std::int64_t>& steps);
  bool is_in_view(const StoredRun& run) const;
  void announce(Mood mood, const QString& text);

  Studio& studio_;
  QWidget* parent_;
  std::function<void()> deleted_;
  Background reader_;
};

}  // namespace halftune
