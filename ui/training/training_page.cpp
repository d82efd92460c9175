#include "ui/common/layout.h"
#include "ui/state/pages.h"
#include "ui/training/dtype_tree.h"
#include "ui/training/latest_previews.h"
#include "ui/training/log_view.h"
#include "ui/training/run_charts.h"
#include "ui/training/run_header.h"

namespace halftune {
namespace {

// One chart for each turn of the event loop, so that the window answers in between.
void refresh_in_turn(const std::vector<Chart*>& charts, std::size_t next = 0) {
  if (next == charts.size()) return;
  QTimer::singleShot(1, charts[next], [charts, next] {
    charts[next]->refresh();
    refresh_in_turn(charts, next + 1);
  });
}

// The row takes its share of the height, whatever its parts would like.
QWidget* band(QLayout* parts, int least_height) {
  QWidget* made = holder(parts);
  made->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Ignored);
  made->setMinimumHeight(least_height);
  return made;
}

}  // namespace

QWidget* make_training_page(Studio& studio, const RunControls& controls) {
  auto* header = new RunHeader(studio, controls);
  auto* previews = new LatestPreviews(studio.run);
  auto* answers = new LatestAnswers(studio);
  QWidget* answers_band = band(row({answers}), 150);
  auto* dtypes = new DtypeTree(studio);
  auto* log = new LogView(studio.run);
  const RunCharts charts(studio.run.log());
  QBoxLayout* top = row({{charts.loss, 3}, charts.validation, {charts.token_rate, 2}, {previews, 2}});
  QWidget* pairs_band = band(row({{charts.margin, 1}, {charts.wins, 1}}), 150);
  QScrollArea* panels = scrolling(column(
      {{band(top, 150), 10},
       {pairs_band, 10},
       {answers_band, 12},
       {band(row({{charts.scale, 3},
                  {charts.gradient_norm, 3},
                  {charts.learning_rate, 3},
                  {charts.memory, 4}}),
             120),
        6},
       {band(row({{dtypes, 3}, {card(column({label("Log", "strong"), {log, 1}}, small_gap)), 2}}), 130),
        7}}));
  QWidget* page = holder(padded(column({header, {panels, 1}}, large_gap), page_margin));

  auto* refresher = new WhenVisible(page, [=, &studio] {
    charts.validation->setVisible(!studio.run.log().validations.step.empty());
    const bool text = studio.run_medium() == Medium::text;
    top->setStretchFactor(charts.validation, text ? 3 : 2);
    charts.token_rate->setVisible(text);
    pairs_band->setVisible(studio.run.log().has_pairs());
    answers_band->setVisible(text);
    previews->setVisible(!text);
    header->refresh();
    text ? answers->refresh() : previews->refresh();
    dtypes->refresh();
    log->refresh();
    refresh_in_turn(charts.all());
  });
  QObject::connect(&studio.run, &RunSession::log_changed, refresher, &WhenVisible::request);
  QObject::connect(&studio.check, &ProjectCheck::changed, refresher, &WhenVisible::request);
  QObject::connect(&studio.run, &RunSession::state_changed, header, &RunHeader::refresh);
  QObject::connect(&studio.queue, &QueueWatch::changed, header, &RunHeader::refresh);
  QObject::connect(&studio.run, &RunSession::replaced, charts.loss, &Chart::reset_zoom);
  QObject::connect(previews, &QAbstractButton::clicked, page,
                   [&studio] { Q_EMIT studio.page_wanted(Page::previews); });
  return page;
}

}  // namespace halftune
