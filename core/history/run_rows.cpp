#include "history/run_rows.h"

#include "history/liveness_lock.h"
#include "project/snapshot.h"

namespace halftune {
namespace {

struct RunRow {
  StoredRun run;
  std::int64_t owner = 0;
};

RunRow run_row(const SQLite::Statement& row) {
  const auto text = [&](const char* name) { return row.getColumn(name).getString(); };
  const auto number = [&](const char* name) { return row.getColumn(name).getInt64(); };
  const auto real = [&](const char* name) {
    return row.isColumnNull(name) ? std::nullopt : std::optional(row.getColumn(name).getDouble());
  };
  StoredRun run{.id = number("id"),
                .medium = stored_choice<Medium>(row.getColumn("medium")),
                .status = stored_choice<RunStatus>(row.getColumn("status")),
                .started_at = number("started_at"),
                .updated_at = number("updated_at"),
                .step = number("step"),
                .steps = number("steps"),
                .seconds = real("seconds").value_or(0),
                .loss = real("loss"),
                .perplexity = real("perplexity"),
                .tokens_per_second = real("tokens_per_second"),
                .margin = real("margin"),
                .win_rate = real("win_rate"),
                .likeness = real("likeness"),
                .suggested_step = number("suggested_step"),
                .exported = text("export"),
                .error = text("error"),
                .note = text("note"),
                .model_fingerprint = text("model_fingerprint"),
                .data_fingerprint = text("data_fingerprint")};
  // Not above: g++ 12 destroys a member in nested braces twice if a later initialiser throws.
  run.project.file = text("project");
  run.versions["halftune"] = text("halftune_version");
  if (!text("libtorch_version").empty()) run.versions["libtorch"] = text("libtorch_version");
  try {
    run.project.settings = from_snapshot_text(text("settings"));
  } catch (const InputError& error) {
    // One such run must not hide the others.
    run.project.settings.output = {.dir = text("output_dir"), .name = text("name")};
    run.error = error.what();
  }
  return {std::move(run), number("owner")};
}

RunRow run_row(Database& database, std::int64_t id) {
  SQLite::Statement row = database.query("SELECT * FROM runs WHERE id = ?", id);
  if (!row.executeStep()) throw unknown_run(id);
  return run_row(row);
}

// A run that ends just after its row was read has no recorder either, so the row is read once more.
StoredRun with_true_status(Database& database, RunRow row) {
  while (row.run.status == RunStatus::running && !LivenessLock::is_taken(database.file(), row.owner)) {
    const std::int64_t absent_owner = row.owner;
    row = run_row(database, row.run.id);
    if (row.run.status == RunStatus::running && row.owner == absent_owner) {
      row.run.status = RunStatus::interrupted;
    }
  }
  return std::move(row.run);
}

}  // namespace

std::vector<StoredRun> read_runs(Database& database) {
  std::vector<RunRow> rows;
  for (SQLite::Statement row = database.query("SELECT * FROM runs ORDER BY id DESC"); row.executeStep();) {
    rows.push_back(run_row(row));
  }
  std::vector<StoredRun> runs;
  runs.reserve(rows.size());
  for (RunRow& row : rows) runs.push_back(with_true_status(database, std::move(row)));
  return runs;
}

StoredRun read_run(Database& database, std::int64_t id) {
  return with_true_status(database, run_row(database, id));
}

InputError unknown_run(std::int64_t id) {
  return InputError("There is no run ", id, ". halftune runs list shows those that there are.");
}

}  // namespace halftune
