#pragma once

#include "history/attempt.h"
#include "history/database.h"

// Which stored run an attempt belongs to. Call these inside Database::read or Database::write.
namespace halftune {

// The run that last trained under that name, whose results those are.
std::optional<std::int64_t> last_run_at(Database& database, const fs::path& output_dir,
                                        const std::string& name);

// Whether it ever wrote a checkpoint or a result.
bool has_saved(Database& database, std::int64_t run);

// The run that this start goes on with, wherever its folder is now.
std::optional<std::int64_t> continued_run(Database& database, const Attempt& attempt,
                                          const StartedEvent& start);

// For a resume, the last attempt under its name, if that ended before training began.
std::optional<std::int64_t> unstarted_run(Database& database, const Attempt& attempt);

}  // namespace halftune
