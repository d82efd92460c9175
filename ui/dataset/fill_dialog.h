#pragma once

#include "ui/dataset/image_model.h"

namespace halftune {

// Offers to caption the images that have none.
void open_fill_dialog(Studio& studio, const ImageModel& images, QWidget* parent);

}  // namespace halftune
