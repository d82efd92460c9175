#pragma once

#include <QProgressBar>

#include "ui/common/widgets.h"
#include "ui/state/studio.h"

namespace halftune {

// For the sidebar: how far the run in view has come, or else the queue's job. Hidden while nothing trains.
class RailProgress final : public QWidget {
 public:
  explicit RailProgress(const Studio& studio);

 private:
  void refresh();

  const Studio& studio_;
  QProgressBar* bar_ = new QProgressBar;
  QLabel* words_ = label({}, "small");
};

}  // namespace halftune
