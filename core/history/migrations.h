#pragma once

#include <span>

namespace halftune {

// SQL scripts. The one at index N takes a database from `user_version` N to N + 1.
using Migrations = std::span<const char* const>;

Migrations history_migrations();

}  // namespace halftune
