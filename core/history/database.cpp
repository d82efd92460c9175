#include "history/database.h"

#include <sqlite3.h>

#include <thread>

namespace halftune {
namespace {

constexpr std::int64_t application_id = 0x48545548;  // "HTUH"

}  // namespace

Database::Database(const fs::path& file, std::chrono::milliseconds patience, Migrations migrations)
    : file_(fs::absolute(file)) {
  std::error_code reported_on_opening;
  fs::create_directories(file_.parent_path(), reported_on_opening);
  bool current = false;
  read([&] {
    connection_.emplace(file_.c_str(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE,
                        static_cast<int>(patience.count()));
    allow_writing_on_close(false);
    current = supported_version(migrations.size()) == migrations.size();
    allow_writing_on_close(true);
    use_write_ahead_log(patience);
    // With that log, a power cut then costs the last moments at worst, and a commit never waits for the disk.
    connection_->exec("PRAGMA synchronous = NORMAL");
  });
  if (current) return;
  write([&] {
    // Another process may have migrated meanwhile.
    for (const char* script : migrations.subspan(supported_version(migrations.size()))) {
      connection_->exec(script);
    }
    connection_->exec(
        concat("PRAGMA application_id = ", application_id, "; PRAGMA user_version = ", migrations.size()));
  });
}

// Of the exception in hand.
void Database::explain_failure() {
  try {
    throw;
  } catch (const DamagedRow&) {
    refuse_as_damaged();
  } catch (const SQLite::Exception& error) {
    const int code = error.getErrorCode();
    // The statements are fixed, so a plain error means that a table or a column is missing.
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) refuse_as_damaged();
    if (code == SQLITE_BUSY || code == SQLITE_LOCKED) {
      throw LockedDatabase(file_.string(),
                           ": the history is locked by another program. Close that program, or ",
                           "wait for it.");
    }
    throw RunError(file_.string(), ": the history cannot be used: ", error.what(),
                   ". Check that you may write to it and to its folder, and that the disk has room.");
  }
}

void Database::write(const std::function<void()>& work) {
  read([&] {
    SQLite::Transaction transaction(*connection_, SQLite::TransactionBehavior::IMMEDIATE);
    work();
    transaction.commit();
  });
}

void Database::require_intact() {
  read([&] {
    if (connection_->execAndGet("PRAGMA quick_check(1)").getString() != "ok") throw DamagedRow();
  });
}

std::size_t Database::supported_version(std::size_t newest) {
  SQLite::Statement row = query(
      "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) "
      "FROM pragma_user_version, pragma_application_id");
  row.executeStep();
  const std::int64_t version = row.getColumn(0).getInt64();
  if (version > static_cast<std::int64_t>(newest)) {
    throw UnusableDatabase(file_.string(), ": the history has version ", version,
                           ", from a newer Halftune, and this one reads version ", newest,
                           ". Update Halftune.");
  }
  const bool empty = version == 0 && row.getColumn(2).getInt64() == 0;
  if (!empty && (version < 1 || row.getColumn(1).getInt64() != application_id)) throw DamagedRow();
  return static_cast<std::size_t>(version);
}

// SQLite does not wait by itself when two processes switch a new file at once.
void Database::use_write_ahead_log(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  int result = SQLITE_OK;
  while ((result = connection_->tryExec("PRAGMA journal_mode = WAL")) == SQLITE_BUSY &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  connection_->check(result);
}

// Closing normally moves the log into the file, and a file that is refused must stay as it is.
void Database::allow_writing_on_close(bool allowed) {
  sqlite3_db_config(connection_->getHandle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, allowed ? 0 : 1, nullptr);
}

void Database::refuse_as_damaged() {
  if (connection_) allow_writing_on_close(false);
  throw UnusableDatabase(file_.string(),
                         ": the history is damaged, or is not Halftune's, and was left as it ",
                         "is. Restore a backup, or move it and any -wal and -shm files beside it elsewhere ",
                         "to begin a new history. Checkpoints and exports do not depend on it.");
}

}  // namespace halftune
