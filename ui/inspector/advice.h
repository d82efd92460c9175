#pragma once

#include <QString>

#include "ui/state/run_log.h"

// What to do about what each of the inspector's panels shows. The log has a start, and an inspection.
namespace halftune {

struct Advice {
  QString text;
  bool is_warning = false;
};

Advice advice_on_layers(const RunLog& log);
Advice advice_on_timesteps(const RunLog& log);
Advice advice_on_time(const RunLog& log);

}  // namespace halftune
