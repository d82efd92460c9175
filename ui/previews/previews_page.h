#pragma once

#include "ui/state/studio.h"

namespace halftune {

QWidget* make_previews_page(Studio& studio);

}  // namespace halftune
