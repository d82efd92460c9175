#pragma once

#include <map>
#include <set>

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

// Gives out names within one transaction. The name that `for_job` has now counts as free.
class NameClaims {
 public:
  explicit NameClaims(Database& database, std::int64_t for_job = 0)
      : database_(database), for_job_(for_job) {}

  // `output.name`, or the first of NAME-v2, NAME-v3, ... that no results, job, live run or earlier claim has.
  std::string claim(const OutputSettings& output);

 private:
  std::set<std::string> read_taken(const fs::path& folder) const;

  Database& database_;
  std::int64_t for_job_;
  std::map<fs::path, std::set<std::string>> taken_;  // by folder
};

// The settings with the job's name, checked, since the name may have grown too long. Throws InputError.
Settings named_for(const QueuedJob& job, Settings settings);

}  // namespace halftune
