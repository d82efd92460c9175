#include "data/images/review/alignment.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace halftune {
namespace {

constexpr std::int64_t miniature_side = 64;
// Of an image's sides. The rest lets it hang over the other's edge, as the next frame of a video does.
constexpr double compared_share = 0.88;
constexpr double smallest_crop = 0.62;
constexpr double crop_step = 0.93;
// Cells a side, in the search and in its two refinements.
constexpr int coarse_cells = 8;
constexpr std::array finer_cells = {16, 32};

struct View {
  double x = 0, y = 0;  // of its middle
  double width = 0, height = 0;
};

// A summed-area table, which gives the mean of any box at one cost.
class AreaSums {
 public:
  AreaSums(const Miniature& image, bool mirrored)
      : width_(static_cast<int>(image.size.width)),
        height_(static_cast<int>(image.size.height)),
        sums_(static_cast<std::size_t>(width_ + 1) * (height_ + 1)) {
    for (int y = 0; y < height_; ++y) {
      float along = 0;
      for (int x = 0; x < width_; ++x) {
        along += static_cast<float>(image.grey[y * width_ + (mirrored ? width_ - 1 - x : x)]);
        sums_[(y + 1) * (width_ + 1) + x + 1] = sums_[y * (width_ + 1) + x + 1] + along;
      }
    }
  }

  View whole() const { return {width_ / 2.0, height_ / 2.0, 1.0 * width_, 1.0 * height_}; }

  bool holds(const View& view) const {
    return std::abs(2 * view.x - width_) + view.width <= width_ + 1e-6 &&
           std::abs(2 * view.y - height_) + view.height <= height_ + 1e-6;
  }

  // The differences between neighbours in a grid of cells, in grey levels.
  std::vector<float> edges(const View& view, int cells) const {
    const std::vector<Place> across = places(view.x, view.width, width_, cells);
    std::vector<double> corners;
    corners.reserve(across.size() * across.size());
    for (const Place& down : places(view.y, view.height, height_, cells)) {
      const float* upper = &sums_[static_cast<std::size_t>(down.whole) * (width_ + 1)];
      const float* lower = upper + width_ + 1;
      for (const auto& [x, part] : across) {
        const double top = upper[x] + part * (upper[x + 1] - upper[x]);
        corners.push_back(top + down.part * (lower[x] + part * (lower[x + 1] - lower[x]) - top));
      }
    }
    const double to_mean = cells * cells / (view.width * view.height);
    const auto cell = [&, first = corners.data()](int x, int y) {
      const double* corner = first + static_cast<std::ptrdiff_t>(y) * (cells + 1) + x;
      return static_cast<float>((corner[cells + 2] - corner[cells + 1] - corner[1] + corner[0]) * to_mean);
    };
    std::vector<float> found(static_cast<std::size_t>(2) * cells * (cells - 1));
    float* next = found.data();
    for (int line = 0; line < cells; ++line) {
      for (int place = 1; place < cells; ++place) {
        *next++ = cell(place, line) - cell(place - 1, line);
        *next++ = cell(line, place) - cell(line, place - 1);
      }
    }
    return found;
  }

 private:
  struct Place {
    int whole = 0;
    double part = 0;
  };

  static std::vector<Place> places(double middle, double length, int most, int cells) {
    std::vector<Place> all(cells + 1);
    for (int index = 0; index <= cells; ++index) {
      const double place = middle + length * (1.0 * index / cells - 0.5);
      const int whole = std::clamp(static_cast<int>(place), 0, most - 1);
      all[index] = {whole, place - whole};
    }
    return all;
  }

  int width_, height_;
  std::vector<float> sums_;  // whole numbers below 2^24, and so exact
};

// Of length 1, or 0 if it is blank. Strong edges are damped, so that one outline does not decide.
std::vector<float> edge_direction(const AreaSums& image, const View& view, int cells) {
  std::vector<float> edges = image.edges(view, cells);
  float squares = 0;
  for (float& edge : edges) {
    edge /= std::abs(edge) + 8;
    squares += edge * edge;
  }
  const float scale = squares < 1e-4F * static_cast<float>(edges.size()) ? 0 : 1 / std::sqrt(squares);
  for (float& edge : edges) edge *= scale;
  return edges;
}

double cosine(const std::vector<float>& one, const std::vector<float>& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0F);
}

View scaled_view(View view, double factor) {
  return {view.x, view.y, view.width * factor, view.height * factor};
}

// Looks for the middle of one image in another.
class Search {
 public:
  Search(const AreaSums& part, const AreaSums& whole)
      : part_(&part), whole_(&whole), middle_(scaled_view(part.whole(), compared_share)) {
    look_at(coarse_cells);
    const View room = whole.whole();
    const double fit = std::min(room.width / middle_.width, room.height / middle_.height);
    for (int crops = 0; std::pow(crop_step, crops) >= smallest_crop * compared_share; ++crops) {
      const View view = scaled_view(middle_, fit * std::pow(crop_step, crops));
      const double across = view.width / coarse_cells / 2;
      const double down = view.height / coarse_cells / 2;
      const auto columns = static_cast<int>((room.width - view.width) / 2 / across);
      const auto rows = static_cast<int>((room.height - view.height) / 2 / down);
      for (int row = -rows; row <= rows; ++row) {
        for (int column = -columns; column <= columns; ++column)
          improves({room.x + column * across, room.y + row * down, view.width, view.height});
      }
    }
  }

  double correlation() const { return correlation_; }

  void refine(int cells) {
    look_at(cells);
    improves(best_);
    for (double step = 0.5 / cells; step > 0.1 / cells;) {
      bool moved = false;
      for (const double move : {-step, step}) {
        moved |= improves({best_.x + move * best_.width, best_.y, best_.width, best_.height});
        moved |= improves({best_.x, best_.y + move * best_.height, best_.width, best_.height});
        moved |= improves(scaled_view(best_, 1 + 2 * move));
      }
      if (!moved) step /= 2;
    }
  }

 private:
  void look_at(int cells) {
    cells_ = cells;
    wanted_ = edge_direction(*part_, middle_, cells);
    correlation_ = -1;
  }

  bool improves(const View& view) {
    if (!whole_->holds(view)) return false;
    const double found = cosine(edge_direction(*whole_, view, cells_), wanted_);
    if (found <= correlation_) return false;
    correlation_ = found;
    best_ = view;
    return true;
  }

  const AreaSums* part_;
  const AreaSums* whole_;
  View middle_;
  int cells_ = 0;
  std::vector<float> wanted_;
  View best_;
  double correlation_ = -1;
};

}  // namespace

Miniature miniature_of(const Image& image) {
  const auto [width, height] = image.size;
  const std::int64_t longer = std::max({width, height, miniature_side});
  const auto shrunk = [&](std::int64_t side) {
    return std::max<std::int64_t>((side * miniature_side + longer / 2) / longer, 1);
  };
  Miniature small{.size = {shrunk(width), shrunk(height)}};
  std::vector<std::int64_t> sums(small.size.width * small.size.height);
  std::vector<std::int64_t> counts(sums.size());
  const std::uint8_t* pixel = image.rgb.data();
  for (std::int64_t y = 0; y < height; ++y) {
    const std::int64_t row = y * small.size.height / height * small.size.width;
    for (std::int64_t x = 0; x < width; ++x, pixel += 3) {
      const std::int64_t cell = row + x * small.size.width / width;
      sums[cell] += brightness(pixel);
      ++counts[cell];
    }
  }
  for (std::size_t cell = 0; cell < sums.size(); ++cell)
    small.grey.push_back(static_cast<std::uint8_t>((sums[cell] + counts[cell] / 2) / counts[cell]));
  return small;
}

double aligned_correlation(const Miniature& one, const Miniature& other) {
  const AreaSums plain(one, false);
  const AreaSums mirrored(one, true);
  const AreaSums second(other, false);
  std::array searches = {Search(plain, second), Search(second, plain), Search(mirrored, second),
                         Search(second, mirrored)};
  for (Search& search : searches) search.refine(finer_cells.front());
  Search& best = *std::ranges::max_element(searches, {}, &Search::correlation);
  best.refine(finer_cells.back());
  return best.correlation();
}

double uncropped_correlation(const Miniature& one, const Miniature& other) {
  const auto direction = [](const AreaSums& sums) {
    return edge_direction(sums, sums.whole(), finer_cells.back());
  };
  const std::vector<float> wanted = direction({other, false});
  return std::max(cosine(direction({one, false}), wanted), cosine(direction({one, true}), wanted));
}

EdgeHash edge_hash(const Miniature& image, bool mirrored) {
  const AreaSums sums(image, mirrored);
  EdgeHash hash;
  // The sign of an edge in a flat area is noise.
  for (std::size_t bit = 0; const float edge : sums.edges(sums.whole(), coarse_cells)) hash[bit++] = edge > 1;
  return hash;
}

}  // namespace halftune
