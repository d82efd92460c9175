#pragma once

#include <string>

#include "base/error.h"

// Errors for names that the schema lacks. They offer the nearest name, or list the names when none is near.
namespace halftune {

// `table` is empty for a key at the top of the file.
InputError unknown_key(const std::string& table, const std::string& name);
InputError unknown_table(const std::string& table);

}  // namespace halftune
