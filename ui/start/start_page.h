#pragma once

#include "ui/state/studio.h"

namespace halftune {

QWidget* make_start_page(Studio& studio);

// Lets the user pick a project file, and shows it.
void choose_and_open_project(Studio& studio, QWidget* parent);

// On the page where its work stands: its run if it has one, and otherwise its images.
void open_and_show_project(Studio& studio, const fs::path& path);

}  // namespace halftune
