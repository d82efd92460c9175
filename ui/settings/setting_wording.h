#pragma once

#include <QString>

#include "ui/state/project_document.h"

// The schema speaks of every kind of model and task at once. The form speaks only of the project's.
namespace halftune {

bool is_offered(const Setting& setting, ProjectKind kind);
QString help_for(const Setting& setting, ProjectKind kind);
QString when_unset_for(const Setting& setting, ProjectKind kind);
TextList choices_for(const Setting& setting, ProjectKind kind);

}  // namespace halftune
