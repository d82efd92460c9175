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
  std::vector<double> Metrics::* values;  // null: the perplexity
};

constexpr std::array<Measure, 10> measures{{{"Loss, smoothed", &Metrics::smoothed_loss},
                                            {"Gradient norm", &Metrics::gradient_norm},
                                            {"Learning rate", &Metrics::learning_rate},
                                            {"Loss scale", &Metrics::scale},
                                            {"Seconds for a step", &Metrics::seconds},
                                            {"Memory, GiB", &Metrics::reserved_gib},
                                            {"Validation perplexity", nullptr},
                                            {"Tokens a second", &Metrics::tokens_per_second},
                                            {"Margin, smoothed", &Metrics::smoothed_margin},
                                            {"Chosen wins, %, smoothed", &Metrics::smoothed_win_percent}}};

// How many of them some run has. The later ones are of language models, and the last of preference pairs.
int measure_count(const std::vector<StoredRun>& runs) {
  const auto has_pairs = [](const StoredRun& run) { return run.project.settings.task == TaskKind::dpo; };
  if (std::ranges::any_of(runs, has_pairs)) return measures.size();
  return std::ranges::count(runs, Medium::text, &StoredRun::medium) > 0 ? 8 : 6;
}

}  // namespace

RunOverlay::RunOverlay()
    : measure_(choice_field("Measure")),
      chart_(new Chart(ValueAxis::from_zero, [this] { return content(); })) {
  offer_measures({});
  measure_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  set_look(measure_, "dense");
  chart_->replace_title(measure_);
  setLayout(column({chart_}));
  connect(measure_, &QComboBox::currentIndexChanged, chart_, &Chart::refresh);
}

void RunOverlay::offer_measures(const std::vector<StoredRun>& runs) {
  const int wanted = measure_count(runs);
  if (measure_->currentIndex() >= wanted) measure_->setCurrentIndex(0);
  while (measure_->count() > wanted) measure_->removeItem(wanted);
  while (measure_->count() < wanted) measure_->addItem(measures.at(measure_->count()).title);
}

ChartContent RunOverlay::content() const {
  const Measure& measure = measures.at(std::max(0, measure_->currentIndex()));
  ChartContent content{measure.title};
  for (const Loaded& run : loaded_) {
    const bool each_step = measure.values != nullptr;
    content.curves.push_back({run.title, each_step ? run.metrics.step : run.validations.step,
                              each_step ? run.metrics.*measure.values : run.validations.perplexity,
                              colours().curves.at(content.curves.size())});
  }
  return content;
}

void RunOverlay::show_runs(const std::vector<StoredRun>& runs) {
  std::vector<std::pair<std::int64_t, std::int64_t>> wanted;
  wanted.reserve(runs.size());
  for (const StoredRun& run : runs) wanted.emplace_back(run.id, run.step);
  if (std::exchange(ids_and_steps_, wanted) == wanted) return;
  if (!runs.empty()) offer_measures(runs);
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
          RunLog log = stored_log(history, run.id);
          loaded.push_back({run_title(run), std::move(log.metrics), std::move(log.validations)});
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
