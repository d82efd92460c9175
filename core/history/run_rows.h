#pragma once

#include "history/attempt.h"
#include "history/database.h"
#include "history/history.h"
#include "run/events.h"

// Reads the table of runs. Call these inside Database::read.
namespace halftune {

// Newest first.
std::vector<StoredRun> read_runs(Database& database);

// Throws InputError.
StoredRun read_run(Database& database, std::int64_t id);

InputError unknown_run(std::int64_t id);

// Which stored run an attempt belongs to. Call these inside Database::read or Database::write.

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

// Makes the paths of a run's previews and checkpoints lead to the output folder's new place. Call it inside
// Database::write, while the run's row still names the old one.
void follow_moved_files(Database& database, std::int64_t run, const fs::path& output_dir);

// For a run in progress that has written a checkpoint there. If the folder has moved, so do its record, its
// job and the jobs that wait for the same folder, and their project too if that moved along.
void follow_moved_run(Database& database, std::int64_t run, const fs::path& output_dir);

// The run's last StartedEvent, as if at step 0. Call it inside Database::read.
StartedEvent last_start(Database& database, std::int64_t run);

// As History::replay says. Call it inside Database::read.
void replay_run(Database& database, std::int64_t id, const std::function<void(const Event&)>& receive);

}  // namespace halftune
