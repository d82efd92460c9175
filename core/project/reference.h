#pragma once

#include <string>

namespace halftune {

// Markdown tables of every key, for docs/settings.md.
std::string settings_reference();

}  // namespace halftune
