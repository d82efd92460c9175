#pragma once

#include <QComboBox>
#include <QWidget>

#include "ui/charts/chart.h"
#include "ui/common/background.h"
#include "ui/state/run_log.h"

namespace halftune {

// One measure of several runs on one chart.
class RunOverlay final : public QWidget {
 public:
  static constexpr std::size_t most_runs = 6;

  RunOverlay();
  void show_runs(const std::vector<StoredRun>& runs);

 private:
  struct Loaded {
    QString title;
    Metrics metrics;
    Validations validations;
  };

  ChartContent content() const;
  void offer_measures(const std::vector<StoredRun>& runs);

  QComboBox* measure_;
  Chart* chart_;
  std::vector<std::pair<std::int64_t, std::int64_t>> ids_and_steps_;
  std::vector<Loaded> loaded_;
  Background reader_;
};

}  // namespace halftune
