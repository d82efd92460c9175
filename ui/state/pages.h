#pragma once

#include <QDockWidget>
#include <QWidget>

#include "ui/state/run_controls.h"
#include "ui/state/run_session.h"
#include "ui/state/studio.h"

namespace halftune {

QWidget* make_start_page(Studio& studio, const RunControls& controls);

// Lets the user pick a project file, and shows it.
void choose_and_open_project(Studio& studio, QWidget* parent);

// On the page where its work stands: its run if it has one, and otherwise its images.
void open_and_show_project(Studio& studio, const fs::path& path);

// Asks for another trainer's file, shows what becomes of it, and opens the new project.
void choose_and_import(Studio& studio, QWidget* parent);

QWidget* make_dataset_page(Studio& studio);

QWidget* make_settings_page(Studio& studio, const RunControls& controls);

QWidget* make_training_page(Studio& studio, const RunControls& controls);

QWidget* make_previews_page(Studio& studio);

QWidget* make_history_page(Studio& studio, RunControls& controls);

QWidget* make_queue_page(Studio& studio);

// It asks for OpenGL only once it has something to show.
QDockWidget* make_inspector(const RunSession& run);

}  // namespace halftune
