#pragma once

#include <QTreeWidget>

#include "history/queue.h"

namespace halftune {

class JobList final : public QTreeWidget {
 public:
  JobList();

  // The selection stays with its job. `left` is what seconds_left gives for them.
  void show_jobs(const std::vector<QueuedJob>& jobs, const std::map<std::int64_t, double>& left);
  // 0: none.
  std::int64_t selected_id() const;
};

}  // namespace halftune
