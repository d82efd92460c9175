#pragma once

#include <QComboBox>
#include <QWidget>

#include "ui/charts/chart.h"
#include "ui/history/compared_run.h"

namespace halftune {

// One measure of several runs on one chart.
class RunOverlay final : public QWidget {
 public:
  RunOverlay();

  void offer_measures(const std::vector<StoredRun>& runs);
  // Until the user chooses a measure, runs that all have a validation loss are compared by that.
  void show_runs(std::vector<ComparedRun> runs);

 private:
  ChartContent content() const;

  QComboBox* measure_;
  Chart* chart_;
  std::vector<ComparedRun> runs_;
  bool measure_is_chosen_ = false;
};

}  // namespace halftune
