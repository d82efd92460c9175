#pragma once

#include <QProgressBar>

#include "ui/common/widgets.h"
#include "ui/state/run_controls.h"

namespace halftune {

// The run's name, how it stands, and its buttons.
class RunHeader final : public QWidget {
 public:
  RunHeader(Studio& studio, const RunControls& controls);
  void refresh();

 private:
  const Studio& studio_;
  const RunControls& controls_;
  QPushButton* start_;
  QPushButton* own_run_;
  QPushButton* job_;
  ElidedLabel* name_ = new ElidedLabel("title");
  ElidedLabel* status_ = new ElidedLabel();
  QLabel* figures_ = label({}, "muted");
  QProgressBar* progress_ = new QProgressBar;
};

}  // namespace halftune
