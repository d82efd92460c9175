#pragma once

#include "run/engine.h"

namespace halftune {

// What a check's pictures are for.
struct PictureTotals {
  std::int64_t own = 0;  // those that are no class pictures
  std::int64_t with_control_file = 0;
  std::int64_t class_pictures = 0;
  std::int64_t to_draw = 0;  // class pictures that are still missing
};

PictureTotals picture_totals(const CheckReport& report, const Settings& settings);

// "12 from files, and 3 as Canny edges (100 to 200)"
std::string controls_text(const PictureTotals& totals, const ControlNetSettings& canny);

// "20, and 180 to draw when training starts". Empty without any.
std::string class_pictures_text(const PictureTotals& totals);

}  // namespace halftune
