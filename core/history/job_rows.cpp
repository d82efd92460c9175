#include "history/job_rows.h"

#include "history/output_key.h"
#include "history/presence.h"
#include "project/value.h"
#include "run/output_folder.h"

namespace halftune {

std::vector<QueuedJob> read_jobs(Database& database) {
  std::vector<QueuedJob> jobs;
  for (SQLite::Statement row = database.query("SELECT * FROM jobs ORDER BY position"); row.executeStep();) {
    std::vector<std::string> overrides = split(row.getColumn("overrides").getString(), '\0');
    overrides.pop_back();
    jobs.push_back({.id = row.getColumn("id").getInt64(),
                    .project = row.getColumn("project").getString(),
                    .overrides = std::move(overrides),
                    .name = row.getColumn("name").getString(),
                    .status = stored_choice<JobStatus>(row.getColumn("status")),
                    .step = row.getColumn("step").getInt64(),
                    .steps = row.getColumn("steps").getInt64(),
                    .error = row.getColumn("error").getString()});
  }
  return jobs;
}

std::int64_t insert_job(Database& database, const QueuedJob& job, const fs::path& output_dir) {
  Blob overrides;
  for (const std::string& argument : job.overrides) overrides.bytes += argument + '\0';
  database.execute(
      "INSERT INTO jobs (position, project, overrides, output_dir, name) "
      "VALUES ((SELECT coalesce(max(position), 0) + 1 FROM jobs), ?, ?, ?, ?)",
      job.project, overrides, output_key(output_dir), job.name);
  return database.inserted_id();
}

std::string unclaimed_name(Database& database, const OutputSettings& output, std::int64_t for_job) {
  const fs::path folder = output_key(output.dir);
  std::vector<std::string> taken;
  SQLite::Statement job =
      database.query("SELECT name FROM jobs WHERE output_dir = ? AND id != ?", folder, for_job);
  while (job.executeStep()) taken.push_back(job.getColumn(0).getString());
  SQLite::Statement run =
      database.query("SELECT name, owner FROM runs WHERE output_dir = ? AND status = 'running'", folder);
  while (run.executeStep()) {
    if (Presence::is_taken(database.file(), run.getColumn(1).getInt64())) {
      taken.push_back(run.getColumn(0).getString());
    }
  }
  try {
    return OutputFolder{output.dir, output.name}.unused_name(taken);
  } catch (const fs::filesystem_error& error) {
    throw InputError(output.dir.string(), ": cannot be read: ", error.code().message(),
                     ". Choose another output.dir.");
  }
}

std::string name_override(const std::string& name) { return "output.name=" + quoted_text(name); }

}  // namespace halftune
