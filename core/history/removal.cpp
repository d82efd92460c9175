#include "history/run_rows.h"

namespace halftune {

bool History::trained_last_under_its_name(std::int64_t id) const {
  return database_->read([&] {
    SQLite::Statement place = database_->query("SELECT output_dir, name FROM runs WHERE id = ?", id);
    if (!place.executeStep()) throw unknown_run(id);
    return last_run_at(*database_, place.getColumn(0).getString(), place.getColumn(1).getString()) == id;
  });
}

void History::remove(std::int64_t id) {
  database_->write([&] {
    if (read_run(*database_, id).status == RunStatus::running)
      throw InputError("Run ", id, " is still running. Stop it first.");
    for (const char* table : {"steps", "events", "jobs"})
      database_->execute(concat("DELETE FROM ", table, " WHERE run = ?"), id);
    database_->execute("DELETE FROM runs WHERE id = ?", id);
  });
}

void History::forget_checkpoint(std::int64_t id, std::int64_t step) {
  database_->write([&] {
    database_->execute("DELETE FROM events WHERE run = ? AND step = ? AND kind = 'checkpoint'", id, step);
    database_->execute("UPDATE runs SET best_export = '' WHERE id = ? AND best_step = ?", id, step);
  });
}

}  // namespace halftune
