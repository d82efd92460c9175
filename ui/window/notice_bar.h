#pragma once

#include "ui/state/notices.h"

namespace halftune {

// Shows the newest notice, with its ways forward.
QWidget* make_notice_bar(Notices& notices);

}  // namespace halftune
