#include "ui/history/run_overlay.h"

#include <algorithm>

#include "ui/common/layout.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

struct Measure {
  const char* title;
  std::vector<double> Metrics::* of_steps;
  std::vector<double> Validations::* of_validations = nullptr;
};

constexpr std::array<Measure, 11> measures{{{"Loss, smoothed", &Metrics::smoothed_loss},
                                            {"Validation loss", nullptr, &Validations::loss},
                                            {"Gradient norm", &Metrics::gradient_norm},
                                            {"Learning rate", &Metrics::learning_rate},
                                            {"Loss scale", &Metrics::scale},
                                            {"Seconds for a step", &Metrics::seconds},
                                            {"Memory, GiB", &Metrics::reserved_gib},
                                            {"Validation perplexity", nullptr, &Validations::perplexity},
                                            {"Tokens a second", &Metrics::tokens_per_second},
                                            {"Margin, smoothed", &Metrics::smoothed_margin},
                                            {"Chosen wins, %, smoothed", &Metrics::smoothed_win_percent}}};

// How many of them some run has. The later ones are of language models, and the last of preference pairs.
int measure_count(const std::vector<StoredRun>& runs) {
  const auto has_pairs = [](const StoredRun& run) { return run.project.settings.task == TaskKind::dpo; };
  if (std::ranges::any_of(runs, has_pairs)) return measures.size();
  return std::ranges::count(runs, Medium::text, &StoredRun::medium) > 0 ? 9 : 7;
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
  connect(measure_, &QComboBox::activated, this, [this] { measure_is_chosen_ = true; });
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
  const auto& palette = colours().curves;
  // The legend has one short line. The previews beside it give each number its name.
  qsizetype letters = 0;
  for (const ComparedRun& run : runs_) letters += run.title.size() + 3;
  for (const ComparedRun& run : runs_) {
    const bool each_step = measure.of_steps != nullptr;
    const std::vector<double>& steps = each_step ? run.metrics.step : run.validations.step;
    const std::size_t place = content.curves.size();
    content.curves.push_back(
        {letters <= 36 ? run.title : QString("#%1").arg(run.id), steps,
         each_step ? run.metrics.*measure.of_steps : run.validations.*measure.of_validations,
         palette.at(place % palette.size()), place < palette.size() ? Stroke::line : Stroke::dashed});
  }
  return content;
}

void RunOverlay::show_runs(std::vector<ComparedRun> runs) {
  const bool same_runs = std::ranges::equal(runs, runs_, {}, &ComparedRun::title, &ComparedRun::title);
  runs_ = std::move(runs);
  const auto has_curve = [](const ComparedRun& run) { return run.validations.step.size() > 1; };
  if (!measure_is_chosen_)
    measure_->setCurrentIndex(runs_.size() > 1 && std::ranges::all_of(runs_, has_curve) ? 1 : 0);
  if (!same_runs) chart_->reset_zoom();
  chart_->refresh();
}

}  // namespace halftune
