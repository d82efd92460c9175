#include "ui/history/run_overlay.h"

#include <algorithm>
#include <ranges>

#include "ui/common/layout.h"
#include "ui/common/widgets.h"
#include "ui/history/run_list.h"

namespace halftune {
namespace {

struct Measure {
  const char* title;
  std::vector<double> Metrics::* values;
};

constexpr std::array<Measure, 6> measures{{{"Loss, smoothed", &Metrics::smoothed_loss},
                                           {"Gradient norm", &Metrics::gradient_norm},
                                           {"Learning rate", &Metrics::learning_rate},
                                           {"Loss scale", &Metrics::scale},
                                           {"Seconds for a step", &Metrics::seconds},
                                           {"Memory, GiB", &Metrics::reserved_gib}}};

}  // namespace

RunOverlay::RunOverlay()
    : measure_(choice_field("Measure")),
      chart_(new Chart(ValueAxis::from_zero, [this] { return content(); })) {
  for (const Measure& measure : measures) measure_->addItem(measure.title);
  set_look(measure_, "dense");
  chart_->replace_title(measure_);
  setLayout(column({chart_}));
  connect(measure_, &QComboBox::currentIndexChanged, chart_, &Chart::refresh);
}

ChartContent RunOverlay::content() const {
  const Measure& measure = measures.at(std::max(0, measure_->currentIndex()));
  ChartContent content{measure.title};
  for (const Loaded& run : loaded_) {
    content.curves.push_back({run.title, run.metrics.step, run.metrics.*measure.values,
                              colours().curves.at(content.curves.size())});
  }
  return content;
}

void RunOverlay::show_runs(const std::vector<StoredRun>& runs) {
  std::vector<std::pair<std::int64_t, std::int64_t>> wanted;
  wanted.reserve(runs.size());
  for (const StoredRun& run : runs) wanted.emplace_back(run.id, run.step);
  if (std::exchange(ids_and_steps_, wanted) == wanted) return;
  const auto take = [this](std::vector<Loaded> loaded) {
    const bool same_runs = std::ranges::equal(loaded, loaded_, {}, &Loaded::title, &Loaded::title);
    loaded_ = std::move(loaded);
    if (!same_runs) chart_->reset_zoom();
    chart_->refresh();
  };
  reader_.replace(
      [runs] {
        const History history;
        std::vector<Loaded> loaded;
        for (const StoredRun& run : runs | std::views::take(most_runs)) {
          loaded.push_back({run_title(run), stored_log(history, run.id).metrics});
        }
        return loaded;
      },
      take,
      // The page says what is wrong with the database.
      [this, take](const QString&) {
        ids_and_steps_.clear();
        take({});
      });
}

}  // namespace halftune
