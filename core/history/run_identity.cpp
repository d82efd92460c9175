#include "history/database.h"
#include "history/liveness_lock.h"
#include "history/run_rows.h"
#include "run/output_folder.h"

namespace halftune {
namespace {

// A copy of a folder has the identity of the original, whose record must stay its own.
std::optional<std::int64_t> run_with_identity(Database& database, const Attempt& attempt,
                                              const std::string& identity) {
  SQLite::Statement row = database.query(
      "SELECT id, output_dir, name, (output_dir, name) = (?, ?) AS here FROM runs WHERE run_id = ? "
      "ORDER BY here DESC, updated_at DESC, id DESC",
      attempt.output_dir, attempt.name, identity);
  while (row.executeStep()) {
    const std::int64_t run = row.getColumn(0).getInt64();
    const fs::path folder = row.getColumn(1).getString();
    const std::string name = row.getColumn(2).getString();
    if (row.getColumn(3).getInt() != 0 || last_run_at(database, folder, name) != run ||
        OutputFolder{folder, name}.checkpoint_steps().empty()) {
      return run;
    }
  }
  return std::nullopt;
}

// The last run of that name and model there.
std::optional<std::int64_t> run_by_place(Database& database, const fs::path& folder, const std::string& name,
                                         const StartedEvent& start) {
  const auto last = last_run_at(database, folder, name);
  if (!last || !database.number("SELECT 1 FROM runs WHERE id = ? AND model_fingerprint = ?", *last,
                                start.model_fingerprint)) {
    return std::nullopt;
  }
  // To start from nothing where a run once saved means that its files were deleted, and its record must stay.
  const bool same = start.step == 0
                        ? !has_saved(database, *last)
                        : database.number("SELECT 1 FROM runs WHERE id = ? AND run_id = ''", *last) == 1;
  return same ? last : std::nullopt;
}

}  // namespace

std::optional<std::int64_t> last_run_at(Database& database, const fs::path& output_dir,
                                        const std::string& name) {
  return database.number(
      "SELECT id FROM runs WHERE output_dir = ? AND name = ? AND steps > 0 ORDER BY updated_at DESC, id DESC",
      output_dir, name);
}

bool has_saved(Database& database, std::int64_t run) {
  return database
      .number(
          "SELECT 1 FROM runs WHERE id = ?1 AND (status = 'completed' OR "
          "EXISTS (SELECT 1 FROM events WHERE run = ?1 AND kind = 'checkpoint' AND step > 0))",
          run)
      .has_value();
}

std::optional<std::int64_t> continued_run(Database& database, const Attempt& attempt,
                                          const StartedEvent& start) {
  if (!attempt.resume) return std::nullopt;
  if (!start.run_id.empty() && (start.step > 0 || attempt.found_checkpoints)) {
    if (const auto known = run_with_identity(database, attempt, start.run_id)) return known;
  }
  // What is left has no identity to go by: it never saved, or its record is from release 0.1.0.
  if (const auto here = run_by_place(database, attempt.output_dir, attempt.name, start)) return here;
  const fs::path before = start.earlier_folder;
  if (before.empty() || !OutputFolder{before, attempt.name}.checkpoint_steps().empty()) return std::nullopt;
  return run_by_place(database, output_key(before), attempt.name, start);
}

std::optional<std::int64_t> unstarted_run(Database& database, const Attempt& attempt) {
  if (!attempt.resume) return std::nullopt;
  SQLite::Statement last = database.query(
      "SELECT id, steps, status, owner FROM runs WHERE output_dir = ? AND name = ? ORDER BY id DESC",
      attempt.output_dir, attempt.name);
  if (!last.executeStep() || last.getColumn("steps").getInt64() > 0) return std::nullopt;
  const bool alive = last.getColumn("status").getString() == "running" &&
                     LivenessLock::is_taken(database.file(), last.getColumn("owner").getInt64());
  return alive ? std::nullopt : std::optional(last.getColumn("id").getInt64());
}

}  // namespace halftune
