#pragma once

#include <span>
#include <vector>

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

}  // namespace halftune
