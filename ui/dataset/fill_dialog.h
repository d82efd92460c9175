#pragma once

#include "ui/dataset/picture_model.h"

namespace halftune {

// Offers to caption the pictures that have none.
void open_fill_dialog(Studio& studio, const PictureModel& pictures, QWidget* parent);

}  // namespace halftune
