#pragma once

#include "ui/state/studio.h"

namespace halftune {

QWidget* make_dataset_page(Studio& studio);

}  // namespace halftune
