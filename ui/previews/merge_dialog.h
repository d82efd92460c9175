#pragma once

#include <QWidget>
#include <functional>

#include "project/settings.h"

namespace halftune {

// Says what merging makes, and asks for the strength.
void choose_merge_strength(QWidget* parent, const Settings& settings, std::int64_t step, double strength,
                           const std::function<void(double)>& chosen);

}  // namespace halftune
