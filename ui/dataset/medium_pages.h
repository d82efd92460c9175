#pragma once

#include "ui/state/studio.h"

namespace halftune {

// The Dataset page of a diffusion model.
QWidget* make_image_page(Studio& studio);

// The Dataset page of a language model.
QWidget* make_text_page(Studio& studio);

}  // namespace halftune
