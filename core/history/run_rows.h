#pragma once

#include "history/database.h"
#include "history/history.h"

// Reads the table of runs. Call these inside Database::read.
namespace halftune {

// Newest first.
std::vector<StoredRun> read_runs(Database& database);

// Throws InputError.
StoredRun read_run(Database& database, std::int64_t id);

InputError unknown_run(std::int64_t id);

}  // namespace halftune
