#pragma once

#include "ui/state/studio.h"

namespace halftune {

QWidget* make_queue_page(Studio& studio);

}  // namespace halftune
