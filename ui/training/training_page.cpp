#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/state/pages.h"
#include "ui/training/dtype_tree.h"
#include "ui/training/folding_panels.h"
#include "ui/training/log_view.h"
#include "ui/training/previews_panel.h"
#include "ui/training/run_charts.h"
#include "ui/training/run_header.h"

namespace halftune {
namespace {

// One chart for each turn of the event loop, so that the window answers in between.
void refresh_in_turn(const std::vector<Chart*>& charts, std::size_t next = 0) {
  while (next < charts.size() && charts[next]->isHidden()) ++next;
  if (next == charts.size()) return;
  QTimer::singleShot(1, charts[next], [charts, next] {
    charts[next]->refresh();
    refresh_in_turn(charts, next + 1);
  });
}

QComboBox* smoothing_field() {
  QComboBox* field = choice_field("Smoothing");
  set_look(field, "dense");
  field->addItem("none", 1);
  for (const int steps : {10, 50, 200, 1000}) field->addItem(counted(steps, "step"), steps);
  // As in the header and the history.
  field->setCurrentIndex(field->findData(50));
  return field;
}

}  // namespace

QWidget* make_training_page(Studio& studio, const RunControls& controls) {
  auto* header = new RunHeader(studio, controls);
  auto* previews = new PreviewsPanel(studio);
  auto* dtypes = new DtypeTree(studio);
  auto* log = new LogView(studio.run);
  QComboBox* smoothing = smoothing_field();
  const RunCharts charts(studio.run.log(), [smoothing] { return smoothing->currentData().toUInt(); });
  const auto redraw = [charts] { refresh_in_turn(charts.all()); };

  auto* panels = new FoldingPanels(studio.preferences, redraw);
  QBoxLayout* body = row({{previews, 11}, {panels, 10}});
  previews->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  panels->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  QBoxLayout* footer = row({}, 2);
  QWidget* page = holder(column({header, {column({{body, 1}, footer}, small_gap), 1}}, large_gap));
  page->layout()->setContentsMargins(page_margin, page_margin, page_margin, small_gap);
  for (QPushButton* toggle :
       {panels->add_group("Loss curves",
                          {charts.loss, charts.likeness, charts.validation, charts.margin, charts.wins}, 135),
        panels->add_group("Scale and memory", {charts.scale, charts.memory}, 115),
        panels->add_group("Gradients and rate",
                          {charts.gradient_norm, charts.learning_rate, charts.token_rate}, 115,
                          /*starts_folded=*/true),
        panels->add_group("Precision", {dtypes}, 130),
        panels->add_group("Log", {card(column({label("Log", "strong"), {log, 1}}, 2), gap)}, 100)})
    footer->addWidget(toggle);
  footer->addStretch(1);
  footer->addLayout(row({label("Smoothing", "small"), smoothing}));

  auto* refresher = new WhenVisible(page, [=, &studio] {
    const RunLog& run = studio.run.log();
    panels->set_applies(charts.likeness, !run.likeness.step.empty());
    panels->set_applies(charts.validation, !run.validations.step.empty());
    panels->set_applies(charts.margin, run.has_pairs());
    panels->set_applies(charts.wins, run.has_pairs());
    panels->set_applies(charts.token_rate, studio.run_medium() == Medium::text);
    header->refresh();
    previews->refresh();
    dtypes->refresh();
    log->refresh();
    redraw();
  });
  QObject::connect(&studio.run, &RunSession::log_changed, refresher, &WhenVisible::request);
  QObject::connect(&studio.check, &ProjectCheck::changed, refresher, &WhenVisible::request);
  QObject::connect(&studio.run, &RunSession::state_changed, header, &RunHeader::refresh);
  QObject::connect(&studio.queue, &QueueWatch::changed, header, &RunHeader::refresh);
  QObject::connect(&studio.run, &RunSession::replaced, charts.loss, &Chart::reset_zoom);
  QObject::connect(smoothing, &QComboBox::currentIndexChanged, page, redraw);
  return page;
}

}  // namespace halftune
