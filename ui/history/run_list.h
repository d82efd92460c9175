#pragma once

#include <QString>
#include <QTreeWidget>

#include "history/history.h"

namespace halftune {

class RunList final : public QTreeWidget {
 public:
  RunList();

  // Keeps the selection, or else selects the newest.
  void show_runs(std::vector<StoredRun> runs);
  std::vector<StoredRun> selected_runs() const;

 private:
  std::vector<StoredRun> runs_;
};

// "robot (#3)": two runs may share a name.
QString run_title(const StoredRun& run);

}  // namespace halftune
