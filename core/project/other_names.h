#pragma once

#include "project/schema.h"

namespace halftune {

// What other trainers and their users call a setting, in lower case and with underscores. The window's search
// finds these, and the error for an unknown key suggests by them.
TextList other_names(const Setting& setting);

// The keys that have any.
TextList keys_with_other_names();

}  // namespace halftune
