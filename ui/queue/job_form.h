#pragma once

#include "ui/state/studio.h"

namespace halftune {

// Adds a project to the queue, once or for each of a list of values.
QWidget* make_job_form(Studio& studio);

}  // namespace halftune
