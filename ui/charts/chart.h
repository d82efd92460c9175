#pragma once

#include <QColor>
#include <QEvent>
#include <QFrame>
#include <QLabel>
#include <QObject>
#include <QString>
#include <QWidget>
#include <functional>
#include <optional>
#include <span>
#include <vector>

class QCPItemStraightLine;
class QCustomPlot;

namespace halftune {

struct ChartPoint {
  double step = 0;
  double value = 0;
};

// The finite points from `first` to `last`, and one beyond each end. Where they are many, only the lowest and
// highest in each of `columns` are kept, so that no spike is lost. `steps` ascend.
std::vector<ChartPoint> thinned(std::span<const double> steps, std::span<const double> values, double first,
                                double last, std::size_t columns);

// The index of the step nearest to `step`. `steps` is not empty.
std::size_t nearest_index(std::span<const double> steps, double step);

// At each place, the mean of the last `window` finite values. NaN before the first.
std::vector<double> moving_mean(std::span<const double> values, std::size_t window);

// `dots` is a line through a few measurements, each of which shows.
enum class Stroke { line, dots, faint, dashed, marks };

// Points into data that someone else owns, and is not kept.
struct Curve {
  QString name;  // empty: the title says it
  std::span<const double> steps;
  std::span<const double> values;
  QColor colour;
  Stroke stroke = Stroke::line;
};

struct ChartContent {
  QString title;
  std::vector<Curve> curves;
  double last_step = 0;  // the axis reaches at least this far
};

enum class ValueAxis { fitted, from_zero, powers_of_two };

// Curves over steps. The wheel or + and - zoom, a drag or the arrow keys pan, and a double click or 0 resets.
class Chart final : public QFrame {
 public:
  Chart(ValueAxis axis, std::function<ChartContent()> content);

  void refresh();
  void reset_zoom();
  void replace_title(QWidget* chooser);
  static void zoom_together(const std::vector<Chart*>& charts);

  // What hovering over that step shows.
  QString readout(double step) const;

 private:
  using StepRange = std::pair<double, double>;

  bool eventFilter(QObject* watched, QEvent* event) override;
  void changeEvent(QEvent* event) override;
  bool handle_key(int key);
  void hover(const QPoint& position);
  void zoom(double factor, double around);
  void pan(double steps);
  void show_range(std::optional<StepRange> range);
  void apply_colours();
  void draw(const ChartContent& content);
  void fit_values(double low, double high);

  ValueAxis axis_;
  std::function<ChartContent()> content_;
  QLabel* title_;
  QLabel* legend_;
  QCustomPlot* plot_;
  QCPItemStraightLine* pointer_;
  double last_step_ = 1;
  std::optional<StepRange> zoomed_;
  double dragged_step_ = 0;
  std::vector<Chart*> together_{this};
};

}  // namespace halftune
