#include <algorithm>
#include <cmath>
#include <tuple>

#include "ui/charts/chart.h"

namespace halftune {

std::vector<ChartPoint> thinned(std::span<const double> steps, std::span<const double> values, double first,
                                double last, std::size_t columns) {
  const auto begin = std::max<std::ptrdiff_t>(std::ranges::lower_bound(steps, first) - steps.begin() - 1, 0);
  const auto end = std::min(std::ranges::upper_bound(steps, last) - steps.begin() + 1, std::ssize(steps));
  const auto width = (end - begin) / static_cast<std::ptrdiff_t>(std::max<std::size_t>(columns, 1)) + 1;
  std::vector<ChartPoint> points;
  for (std::ptrdiff_t start = begin; start < end; start += width) {
    std::ptrdiff_t lowest = -1;
    std::ptrdiff_t highest = -1;
    double low = HUGE_VAL;
    double high = -HUGE_VAL;
    for (std::ptrdiff_t index = start; index < std::min(start + width, end); ++index) {
      const double value = values[index];
      if (value < low && std::isfinite(value)) std::tie(low, lowest) = std::pair(value, index);
      if (value > high && std::isfinite(value)) std::tie(high, highest) = std::pair(value, index);
    }
    if (lowest < 0) continue;
    const auto [earlier, later] = std::minmax(lowest, highest);
    points.push_back({steps[earlier], values[earlier]});
    if (later != earlier) points.push_back({steps[later], values[later]});
  }
  return points;
}

std::vector<double> moving_mean(std::span<const double> values, std::size_t window) {
  std::vector<double> means(values.size());
  long double sum = 0;  // a spike must leave no trace
  std::size_t count = 0;
  for (std::size_t index = 0, oldest = 0; index < values.size(); ++index) {
    if (std::isfinite(values[index])) {
      sum += values[index];
      ++count;
    }
    for (; count > window; ++oldest) {
      if (!std::isfinite(values[oldest])) continue;
      sum -= values[oldest];
      --count;
    }
    means[index] = count == 0 ? NAN : static_cast<double>(sum / static_cast<long double>(count));
  }
  return means;
}

std::size_t nearest_index(std::span<const double> steps, double step) {
  const std::size_t after = std::ranges::lower_bound(steps, step) - steps.begin();
  if (after == 0) return 0;
  return after == steps.size() || step - steps[after - 1] < steps[after] - step ? after - 1 : after;
}

}  // namespace halftune
