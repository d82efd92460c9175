#include "run/check_totals.h"

#include <algorithm>

#include "base/files.h"
#include "base/strings.h"

namespace halftune {

ImageTotals image_totals(const CheckReport& report, const Settings& settings) {
  ImageTotals totals;
  for (const CheckedImage& image : report.images) {
    ++(image.prior ? totals.regularization_images : totals.own);
    if (!image.control.empty()) ++totals.with_control_file;
    if (!image.reference.empty()) ++totals.with_reference;
  }
  for (const DatasetSettings& dataset : settings.datasets) {
    if (!dataset.prior) continue;
    const std::int64_t present = std::ranges::count_if(report.images, [&](const CheckedImage& image) {
      return image.prior && lies_inside(image.path, dataset.path);
    });
    totals.to_generate += std::max<std::int64_t>(0, dataset.generate - present);
  }
  return totals;
}

std::string controls_text(const ImageTotals& totals, const ControlNetSettings& canny) {
  const std::int64_t from_edges = totals.own - totals.with_control_file;
  std::vector<std::string> parts;
  if (totals.with_control_file > 0) parts.push_back(concat(totals.with_control_file, " from files"));
  if (from_edges > 0)
    parts.push_back(concat(from_edges, " as Canny edges (", canny.canny_low, " to ", canny.canny_high, ")"));
  return join(parts, ", and ");
}

std::string references_text(const ImageTotals& totals) {
  if (totals.with_reference == 0) return "";
  const std::int64_t all = totals.own + totals.regularization_images;
  return totals.with_reference == all ? "one for each image"
                                      : concat("for ", totals.with_reference, " of ", all, " images");
}

std::string regularization_images_text(const ImageTotals& totals) {
  std::vector<std::string> parts;
  if (totals.regularization_images > 0) parts.push_back(concat(totals.regularization_images));
  if (totals.to_generate > 0)
    parts.push_back(concat(totals.to_generate, " to generate when training starts"));
  return join(parts, ", and ");
}

}  // namespace halftune
