#pragma once

#include <QString>

#include "project/schema.h"

// The schema speaks of every kind of model at once. The form speaks only of the project's.
namespace halftune {

QString help_for(const Setting& setting, Medium medium);
QString when_unset_for(const Setting& setting, Medium medium);
TextList choices_for(const Setting& setting, Medium medium);

}  // namespace halftune
