#pragma once

#include <QWidget>
#include <functional>

#include "base/files.h"

namespace halftune {

// Lets files and folders be dropped on the widget. Its "dropping" property is true while some hover over it.
void accept_drops(QWidget* widget, std::function<void(const fs::path&)> take);

}  // namespace halftune
