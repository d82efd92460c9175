#include "history/job_rows.h"

#include "history/database.h"
#include "history/liveness_lock.h"
#include "project/snapshot.h"
#include "project/validation.h"
#include "run/output_folder.h"

namespace halftune {

std::vector<QueuedJob> read_jobs(Database& database) {
  std::vector<QueuedJob> jobs;
  // Over as many steps as the Training page takes, so that the two agree.
  SQLite::Statement row = database.query(
      "SELECT *, (SELECT avg(seconds) FROM steps WHERE run = jobs.run AND "
      "step > (SELECT step - 50 FROM runs WHERE id = jobs.run)) AS pace FROM jobs ORDER BY position");
  while (row.executeStep()) {
    std::vector<std::string> overrides = split(row.getColumn("overrides").getString(), '\0');
    overrides.pop_back();
    jobs.push_back({.id = row.getColumn("id").getInt64(),
                    .project = row.getColumn("project").getString(),
                    .overrides = std::move(overrides),
                    .name = row.getColumn("name").getString(),
                    .status = stored_choice<JobStatus>(row.getColumn("status")),
                    .step = row.getColumn("step").getInt64(),
                    .steps = row.getColumn("steps").getInt64(),
                    .error = row.getColumn("error").getString(),
                    .run = row.getColumn("run").getInt64(),
                    .sweep = row.getColumn("sweep").getInt64(),
                    .seconds_per_step = row.getColumn("pace").getDouble()});
  }
  return jobs;
}

std::int64_t insert_job(Database& database, const QueuedJob& job, const Settings& settings) {
  Blob overrides;
  for (const std::string& argument : job.overrides) overrides.bytes += argument + '\0';
  database.execute(
      "INSERT INTO jobs (position, project, overrides, output_dir, name, settings) "
      "VALUES ((SELECT coalesce(max(position), 0) + 1 FROM jobs), ?, ?, ?, ?, ?)",
      job.project, overrides, output_key(settings.output.dir), job.name, snapshot_text(settings));
  return database.inserted_id();
}

Settings job_settings(Database& database, const QueuedJob& job) {
  SQLite::Statement row =
      database.query("SELECT settings FROM jobs WHERE id = ? AND settings NOT NULL", job.id);
  // Release 0.1.0 stored none.
  return named_for(job, row.executeStep() ? from_snapshot_text(row.getColumn(0).getString())
                                          : load_project(job.project, job.overrides).settings);
}

std::set<std::string> NameClaims::read_taken(const fs::path& folder) const {
  std::set<std::string> taken;
  SQLite::Statement job =
      database_.query("SELECT name FROM jobs WHERE output_dir = ? AND id != ?", folder, for_job_);
  while (job.executeStep()) taken.insert(job.getColumn(0).getString());
  SQLite::Statement run =
      database_.query("SELECT name, owner FROM runs WHERE output_dir = ? AND status = 'running'", folder);
  while (run.executeStep()) {
    if (LivenessLock::is_taken(database_.file(), run.getColumn(1).getInt64()))
      taken.insert(run.getColumn(0).getString());
  }
  return taken;
}

std::string NameClaims::claim(const OutputSettings& output) {
  const fs::path folder = output_key(output.dir);
  if (!taken_.contains(folder)) taken_[folder] = read_taken(folder);
  std::set<std::string>& taken = taken_[folder];
  try {
    return *taken.insert(OutputFolder{output.dir, output.name}.unused_name(taken)).first;
  } catch (const fs::filesystem_error& error) {
    throw InputError(output.dir.string(), ": cannot be read: ", error.code().message(),
                     ". Choose another output.dir.");
  }
}

Settings named_for(const QueuedJob& job, Settings settings) {
  try {
    assign(settings, *find_setting("output.name"), job.name);
    validate(settings);
  } catch (const InputError& error) {
    throw InputError(job.project.string(), ": ", error.what());
  }
  return settings;
}

}  // namespace halftune
