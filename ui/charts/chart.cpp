#include "ui/charts/chart.h"

#include <QApplication>
#include <QFont>
#include <QKeyEvent>
#include <QLocale>
#include <QMouseEvent>
#include <QPen>
#include <QSharedPointer>
#include <QSinglePointEvent>
#include <QTimer>
#include <QToolTip>
#include <QVector>
#include <QWheelEvent>
#include <algorithm>
#include <cmath>
#include <utility>

#include "ui/charts/qcustomplot_header.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr double zoom_step = 0.8;
constexpr double narrowest_steps = 4;

template <typename Ticker>
class ReadableTicker final : public Ticker {
  QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override {
    return readable_number(tick);
  }
};

QSharedPointer<QCPAxisTicker> whole_step_ticker() {
  auto ticker = QSharedPointer<ReadableTicker<QCPAxisTickerFixed>>::create();
  ticker->setScaleStrategy(QCPAxisTickerFixed::ssMultiples);
  return ticker;
}

QSharedPointer<QCPAxisTicker> value_ticker(ValueAxis axis) {
  if (axis != ValueAxis::powers_of_two) return QSharedPointer<ReadableTicker<QCPAxisTicker>>::create();
  auto ticker = QSharedPointer<ReadableTicker<QCPAxisTickerLog>>::create();
  ticker->setLogBase(2);
  return ticker;
}

void style_graph(QCPGraph& graph, const Curve& curve, bool crowded) {
  QColor colour = curve.colour;
  if (curve.stroke == Stroke::faint) colour.setAlphaF(0.35F);
  // Wide, smooth lines through a zigzag of extremes take the rasteriser very long.
  const bool wide = (curve.stroke == Stroke::line || curve.stroke == Stroke::dots) && !crowded;
  graph.setPen(QPen(colour, wide ? 1.8 : 0, curve.stroke == Stroke::dashed ? Qt::DashLine : Qt::SolidLine));
  graph.setAntialiased(!crowded);
  graph.setAdaptiveSampling(false);
  const bool marks = curve.stroke == Stroke::marks;
  const bool dotted = graph.dataCount() == 1 || (curve.stroke == Stroke::dots && graph.dataCount() <= 40);
  graph.setLineStyle(marks ? QCPGraph::lsNone : QCPGraph::lsLine);
  graph.setScatterStyle(marks    ? QCPScatterStyle(QCPScatterStyle::ssCross, QPen(colour, 1.6), {}, 7)
                        : dotted ? QCPScatterStyle(QCPScatterStyle::ssDisc, colour, 4)
                                 : QCPScatterStyle());
}

// How many times the line covers its own height.
double wiggles(const std::vector<ChartPoint>& points) {
  if (points.empty()) return 0;
  double travel = 0;
  for (std::size_t index = 1; index < points.size(); ++index) {
    travel += std::abs(points[index].value - points[index - 1].value);
  }
  const auto [low, high] = std::ranges::minmax(points, {}, &ChartPoint::value);
  return travel == 0 ? 0 : travel / (high.value - low.value);
}

QString coloured_dot(const Curve& curve) {
  const bool is_solid = curve.stroke == Stroke::line || curve.stroke == Stroke::dots;
  const char* sign = curve.stroke == Stroke::marks ? "×" : is_solid ? "●" : "○";
  return QString("<span style='color:%1'>%2</span>&nbsp;").arg(curve.colour.name(), sign);
}

QString legend_text(const std::vector<Curve>& curves) {
  if (curves.size() == 1) return curves[0].values.empty() ? "" : readable_number(curves[0].values.back());
  QStringList entries;
  for (const Curve& curve : curves) {
    if (!curve.name.isEmpty()) entries << coloured_dot(curve) + curve.name.toHtmlEscaped();
  }
  return entries.join("&nbsp; ");
}

}  // namespace

Chart::Chart(ValueAxis axis, std::function<ChartContent()> content)
    : axis_(axis),
      content_(std::move(content)),
      title_(label({}, "strong")),
      legend_(label({}, "small")),
      plot_(new QCustomPlot),
      pointer_(new QCPItemStraightLine(plot_)) {
  set_look(this, "card");
  legend_->setTextFormat(Qt::RichText);
  legend_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  legend_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  setLayout(column({row({title_, {legend_, 1}}), {plot_, 1}}, small_gap));
  layout()->setContentsMargins(large_gap, gap, large_gap, small_gap);

  plot_->setMinimumSize(120, 80);
  plot_->setFocusPolicy(Qt::StrongFocus);
  plot_->setPlottingHint(QCP::phFastPolylines);
  plot_->axisRect()->setMinimumMargins({0, 8, 14, 0});
  plot_->xAxis->setTicker(whole_step_ticker());
  plot_->yAxis->setTicker(value_ticker(axis));
  if (axis == ValueAxis::powers_of_two) plot_->yAxis->setScaleType(QCPAxis::stLogarithmic);
  plot_->xAxis->grid()->setVisible(false);
  pointer_->setLayer("overlay");
  pointer_->setVisible(false);
  plot_->installEventFilter(this);
  apply_colours();
}

void Chart::zoom_together(const std::vector<Chart*>& charts) {
  for (Chart* chart : charts) chart->together_ = charts;
}

void Chart::apply_colours() {
  QFont small = QApplication::font();
  small.setPixelSize(11);
  plot_->setBackground(colours().card);
  pointer_->setPen(QPen(colours().muted, 0));
  for (QCPAxis* axis : {plot_->xAxis, plot_->yAxis}) {
    axis->setBasePen(axis == plot_->xAxis ? QPen(colours().border, 0) : QPen(Qt::NoPen));
    axis->setTickPen(Qt::NoPen);
    axis->setSubTicks(false);
    axis->setTickLabelColor(colours().muted);
    axis->setTickLabelFont(small);
    axis->setPadding(0);
    axis->grid()->setPen(QPen(colours().hover, 0));
    axis->grid()->setZeroLinePen(Qt::NoPen);
  }
}

void Chart::changeEvent(QEvent* event) {
  QFrame::changeEvent(event);
  if (event->type() != QEvent::StyleChange || layout() == nullptr) return;
  apply_colours();
  QTimer::singleShot(0, this, &Chart::refresh);
}

void Chart::refresh() {
  const ChartContent content = content_();
  title_->setText(content.title);
  plot_->setAccessibleName(content.title);
  legend_->setText(legend_text(content.curves));
  last_step_ = std::max(content.last_step, narrowest_steps);
  for (const Curve& curve : content.curves) {
    if (!curve.steps.empty()) last_step_ = std::max(last_step_, curve.steps.back());
  }
  draw(content);
}

void Chart::draw(const ChartContent& content) {
  const auto [first, last] = zoomed_.value_or(StepRange(0, last_step_));
  plot_->clearGraphs();
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const Curve& curve : content.curves) {
    const std::vector<ChartPoint> points = thinned(curve.steps, curve.values, first, last, plot_->width());
    QVector<QCPGraphData> line;
    for (const auto& [step, value] : points) {
      line.append({step, value});
      low = std::min(low, value);
      high = std::max(high, value);
    }
    QCPGraph* graph = plot_->addGraph();
    graph->data()->set(line, true);
    style_graph(*graph, curve, wiggles(points) > 60);
  }
  plot_->xAxis->setRange(first, last);
  plot_->xAxis->ticker()->setTickCount(std::max(plot_->width() / (last < 1e4 ? 100 : 140), 1));
  plot_->yAxis->ticker()->setTickCount(std::max(plot_->height() / 50, 2));
  plot_->yAxis->setTickLabels(low <= high);
  plot_->xAxis->setTickLabels(low <= high || content.last_step > 0);
  low <= high ? fit_values(low, high) : fit_values(1, 1);
  plot_->replot(QCustomPlot::rpQueuedRefresh);
}

void Chart::fit_values(double low, double high) {
  if (axis_ == ValueAxis::powers_of_two) return plot_->yAxis->setRange(low / 2.2, high * 2.2);
  if (axis_ == ValueAxis::from_zero) low = 0;
  const double margin = high > low ? (high - low) * 0.08 : std::max(std::abs(high) * 0.1, 1e-9);
  plot_->yAxis->setRange(axis_ == ValueAxis::from_zero ? 0 : low - margin, high + margin);
}

void Chart::replace_title(QWidget* chooser) {
  delete layout()->replaceWidget(title_, chooser);
  title_->hide();
}

void Chart::reset_zoom() { show_range(std::nullopt); }

void Chart::show_range(std::optional<StepRange> range) {
  if (range) {
    const double width = std::max(range->second - range->first, narrowest_steps);
    const double first = std::max(std::min(range->first, last_step_ - width), 0.0);
    range = width < last_step_ ? std::optional(StepRange(first, first + width)) : std::nullopt;
  }
  for (Chart* chart : together_) {
    if (std::exchange(chart->zoomed_, range) != range) chart->refresh();
  }
}

void Chart::zoom(double factor, double around) {
  const QCPRange now = plot_->xAxis->range();
  show_range(StepRange(std::lerp(around, now.lower, factor), std::lerp(around, now.upper, factor)));
}

void Chart::pan(double steps) {
  if (zoomed_) show_range(StepRange(zoomed_->first + steps, zoomed_->second + steps));
}

QString Chart::readout(double step) const {
  QStringList lines;
  const ChartContent content = content_();
  // Between two measurements there is nothing to read, so the nearest is named.
  if (const auto& curves = content.curves;
      !curves.empty() && curves[0].stroke == Stroke::dots && !curves[0].steps.empty())
    step = curves[0].steps[nearest_index(curves[0].steps, step)];
  else
    step = std::max(step, 1.0);
  for (const Curve& curve : content.curves) {
    if (curve.steps.empty() || step > curve.steps.back() + 1) continue;
    const std::size_t index = nearest_index(curve.steps, step);
    if (std::abs(curve.steps[index] - step) > 0.5 && curve.stroke == Stroke::marks) continue;
    lines << coloured_dot(curve) + curve.name.toHtmlEscaped() +
                 (curve.stroke == Stroke::marks ? ""
                                                : ": <b>" + readable_number(curve.values[index]) + "</b>");
  }
  if (lines.isEmpty()) return {};
  return "<nobr>Step " + readable_count(std::llround(step)) + "<br>" + lines.join("<br>") + "</nobr>";
}

void Chart::hover(const QPoint& position) {
  const double step = std::round(plot_->xAxis->pixelToCoord(position.x()));
  const QString text = plot_->axisRect()->rect().contains(position) ? readout(step) : "";
  pointer_->point1->setCoords(step, 1);
  pointer_->point2->setCoords(step, 2);
  pointer_->setVisible(!text.isEmpty());
  plot_->layer("overlay")->replot();
  QToolTip::showText(plot_->mapToGlobal(position), text, plot_);
}

bool Chart::handle_key(int key) {
  const QCPRange now = plot_->xAxis->range();
  if (key == Qt::Key_Plus || key == Qt::Key_Equal || key == Qt::Key_Minus) {
    zoom(key == Qt::Key_Minus ? 1 / zoom_step : zoom_step, now.center());
  } else if (key == Qt::Key_Left || key == Qt::Key_Right) {
    pan(now.size() / (key == Qt::Key_Left ? -10 : 10));
  } else if (key == Qt::Key_0) {
    reset_zoom();
  } else {
    return false;
  }
  return true;
}

bool Chart::eventFilter(QObject* /*watched*/, QEvent* event) {
  const auto* pointer = event->isSinglePointEvent() ? static_cast<QSinglePointEvent*>(event) : nullptr;
  const double step = pointer != nullptr ? plot_->xAxis->pixelToCoord(pointer->position().x()) : 0;
  switch (event->type()) {
    case QEvent::Wheel:
      zoom(std::pow(zoom_step, static_cast<QWheelEvent*>(event)->angleDelta().y() / 120.0), step);
      return true;
    case QEvent::MouseButtonPress:
      dragged_step_ = step;
      return true;
    case QEvent::MouseMove: {
      const auto* mouse = static_cast<QMouseEvent*>(event);
      mouse->buttons().testFlag(Qt::LeftButton) ? pan(dragged_step_ - step) : hover(mouse->pos());
      return true;
    }
    case QEvent::MouseButtonDblClick:
      reset_zoom();
      return true;
    case QEvent::Leave:
      hover({-1, -1});
      return false;
    case QEvent::KeyPress:
      return handle_key(static_cast<QKeyEvent*>(event)->key());
    case QEvent::Resize:
      QTimer::singleShot(0, this, &Chart::refresh);
      return false;
    case QEvent::FocusIn:
    case QEvent::FocusOut:
      set_look(this, event->type() == QEvent::FocusIn ? "focused-card" : "card");
      return false;
    default:
      return false;
  }
}

}  // namespace halftune
