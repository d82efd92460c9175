#include "history/event_rows.h"
#include "history/run_rows.h"
#include "project/schema.h"
#include "project/snapshot.h"

namespace halftune {
namespace {

// Returns whether the path lay inside `from`.
bool move_path(std::string& path, const fs::path& from, const fs::path& to) {
  const fs::path inside = fs::path(path).lexically_relative(from);
  if (inside.empty() || *inside.begin() == "..") return false;
  path = inside == "." ? to : to / inside;
  return true;
}

Project with_output_at(Project project, const fs::path& output_dir) {
  const fs::path file =
      (output_dir / project.file.lexically_relative(project.settings.output.dir)).lexically_normal();
  std::error_code absent;
  if (!fs::exists(project.file, absent) && fs::is_regular_file(file, absent)) {
    for_each_value(project.settings, [&](const Setting& setting, std::size_t dataset) {
      SettingValue value = setting.read(project.settings, dataset);
      auto* path = setting.field.kind == SettingKind::path ? std::get_if<std::string>(&value) : nullptr;
      if (path != nullptr && move_path(*path, project.file.parent_path(), file.parent_path()))
        setting.field.write(project.settings, dataset, value);
    });
    project.file = file;
  }
  project.settings.output.dir = output_dir;
  return project;
}

// They would make the old folder again. Call it while the run's row still names that one.
void move_waiting_jobs(Database& database, std::int64_t run, const fs::path& output_dir) {
  SQLite::Statement row = database.query(
      "SELECT id, project, settings FROM jobs WHERE status = 'waiting' AND settings NOT NULL "
      "AND output_dir = (SELECT output_dir FROM runs WHERE id = ?)",
      run);
  std::vector<std::pair<std::int64_t, Project>> moved;
  while (row.executeStep()) {
    Project project{row.getColumn(1).getString(), from_snapshot_text(row.getColumn(2).getString())};
    moved.emplace_back(row.getColumn(0).getInt64(), with_output_at(std::move(project), output_dir));
  }
  for (const auto& [job, project] : moved) {
    database.execute("UPDATE jobs SET project = ?, settings = ?, output_dir = ? WHERE id = ?", project.file,
                     snapshot_text(project.settings), output_dir, job);
  }
}

}  // namespace

void follow_moved_files(Database& database, std::int64_t run, const fs::path& output_dir) {
  SQLite::Statement place = database.query("SELECT output_dir FROM runs WHERE id = ?", run);
  if (!place.executeStep()) return;
  const fs::path resolved = place.getColumn(0).getString();
  if (resolved == output_dir) return;
  const fs::path as_written = read_run(database, run).project.settings.output.dir;
  const auto follow = [&](std::string& path) {
    if (!move_path(path, as_written, output_dir)) move_path(path, resolved, output_dir);
  };

  SQLite::Statement row = database.query(
      "SELECT id, body FROM events WHERE run = ? AND kind IN ('preview', 'checkpoint', 'suggestion')", run);
  std::vector<std::pair<std::int64_t, Blob>> changed;
  while (row.executeStep()) {
    std::optional<Event> event = decode_event(row.getColumn(1).getString());
    if (!event) continue;
    if (auto* preview = std::get_if<PreviewEvent>(&*event)) follow(preview->path);
    if (auto* suggested = std::get_if<SuggestionEvent>(&*event)) follow(suggested->suggestion.exported);
    if (auto* checkpoint = std::get_if<CheckpointEvent>(&*event)) {
      follow(checkpoint->path);
      follow(checkpoint->exported);
    }
    changed.emplace_back(row.getColumn(0).getInt64(), encode_event(*event).body);
  }
  for (const auto& [id, body] : changed)
    database.execute("UPDATE events SET body = ? WHERE id = ?", body, id);
}

void follow_moved_run(Database& database, std::int64_t run, const fs::path& output_dir) {
  if (database.number("SELECT 1 FROM runs WHERE id = ? AND output_dir = ?", run, output_dir)) return;
  follow_moved_files(database, run, output_dir);
  move_waiting_jobs(database, run, output_dir);
  const Project project = with_output_at(read_run(database, run).project, output_dir);
  const std::string settings = snapshot_text(project.settings);
  for (const char* sql :
       {"UPDATE runs SET project = ?, settings = ?, output_dir = ? WHERE id = ?",
        "UPDATE jobs SET project = ?, settings = ?, output_dir = ? WHERE run = ? AND status = 'running'"}) {
    database.execute(sql, project.file, settings, output_dir, run);
  }
}

}  // namespace halftune
