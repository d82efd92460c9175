#pragma once

#include "history/database.h"
#include "history/queue.h"

// The table of jobs. Call these inside Database::read or Database::write.
namespace halftune {

// As stored, in the order of running.
std::vector<QueuedJob> read_jobs(Database& database);

// At the end of the queue. Returns its id.
std::int64_t insert_job(Database& database, const QueuedJob& job, const Settings& settings);

// Those with which it was added, under its present name. Throws InputError.
Settings job_settings(Database& database, const QueuedJob& job);

// `output.name`, or the first of NAME-v2, NAME-v3, ... that no results, other job or live run has.
std::string unclaimed_name(Database& database, const OutputSettings& output, std::int64_t for_job = 0);

// The settings with the job's name, checked, since the name may have grown too long. Throws InputError.
Settings named_for(const QueuedJob& job, Settings settings);

}  // namespace halftune
