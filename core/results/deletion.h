#pragma once

#include "results/run_files.h"

// Deletes what run_files lists, and nothing else. Each call throws InputError, and then has deleted nothing,
// while a run or a waiting job needs what would go. Otherwise it throws as History does.
namespace halftune {

enum class Deleting { record_only, with_files };

void delete_runs(const std::vector<std::int64_t>& ids, Deleting what,
                 const fs::path& database = history_file());

// Their checkpoints and exports. A run that is not complete keeps its newest, from which it resumes.
void delete_steps(std::int64_t id, const std::vector<std::int64_t>& steps,
                  const fs::path& database = history_file());

// The one that delete_steps refuses. 0: none.
std::int64_t step_to_resume_from(const StoredRun& run, const RunFiles& files);

}  // namespace halftune
