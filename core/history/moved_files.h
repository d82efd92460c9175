#pragma once

#include "history/database.h"

namespace halftune {

// Makes the paths of a run's previews and checkpoints lead to the output folder's new place. Call it inside
// Database::write, while the run's row still names the old one.
void follow_moved_files(Database& database, std::int64_t run, const fs::path& output_dir);

// For a run in progress that has written a checkpoint there. If the folder has moved, so do its record, its
// job and the jobs that wait for the same folder, and their project too if that moved along.
void follow_moved_run(Database& database, std::int64_t run, const fs::path& output_dir);

}  // namespace halftune
