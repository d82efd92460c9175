#pragma once

#include <SQLiteCpp/SQLiteCpp.h>

#include <chrono>
#include <functional>
#include <span>

#include "base/choices.h"
#include "base/error.h"
#include "base/files.h"

namespace halftune {

// SQL scripts. The one at index N takes a database from `user_version` N to N + 1.
using Migrations = std::span<const char* const>;

Migrations history_migrations();

// The database is damaged or from a later release, so trying again is of no use.
class UnusableDatabase : public RunError {
 public:
  using RunError::RunError;
};

// Another program is writing to the database.
class LockedDatabase : public RunError {
 public:
  using RunError::RunError;
};

// A stored value that this code cannot have written. Database reports it as damage.
struct DamagedRow : std::exception {};

struct Blob {
  std::string bytes;
};

// A connection whose schema is up to date, and whose failures are RunErrors that say what to do.
class Database {
 public:
  // `patience` is how long each statement waits for another program's lock.
  explicit Database(const fs::path& file, std::chrono::milliseconds patience = std::chrono::seconds(2),
                    Migrations migrations = history_migrations());

  const fs::path& file() const { return file_; }

  // Every statement runs inside one of these. A write is one transaction.
  template <typename Work>
  auto read(const Work& work) try {
    return work();
  } catch (...) {
    explain_failure();
  }
  void write(const std::function<void()>& work);

  // Otherwise damage shows only when its page is needed. Reads the whole file.
  void require_intact();

  template <typename... Values>
  SQLite::Statement query(const std::string& sql, const Values&... values) {
    SQLite::Statement statement(*connection_, sql);
    rebind(statement, values...);
    return statement;
  }

  // Returns the number of rows changed.
  template <typename... Values>
  int execute(const std::string& sql, const Values&... values) {
    return query(sql, values...).exec();
  }

  // The first column of the first row, unless there is none or it is null.
  template <typename... Values>
  std::optional<std::int64_t> number(const std::string& sql, const Values&... values) {
    SQLite::Statement row = query(sql, values...);
    if (!row.executeStep() || row.isColumnNull(0)) return std::nullopt;
    return row.getColumn(0).getInt64();
  }

  std::int64_t inserted_id() const { return connection_->getLastInsertRowid(); }

  template <typename... Values>
  static void rebind(SQLite::Statement& statement, const Values&... values) {
    statement.reset();
    [[maybe_unused]] int index = 0;
    (bind_value(statement, ++index, values), ...);
  }

 private:
  template <typename Value>
  static void bind_value(SQLite::Statement& statement, int index, const Value& value) {
    if constexpr (std::is_same_v<Value, Blob>) {
      statement.bind(index, value.bytes.data(), static_cast<int>(value.bytes.size()));
    } else if constexpr (std::is_same_v<Value, fs::path>) {
      statement.bind(index, value.string());
    } else if constexpr (std::is_enum_v<Value>) {
      statement.bind(index, name_of(value));
    } else {
      statement.bind(index, value);
    }
  }

  std::size_t supported_version(std::size_t newest);
  void use_write_ahead_log(std::chrono::milliseconds patience);
  void allow_writing_on_close(bool allowed);
  [[noreturn]] void explain_failure();
  [[noreturn]] void refuse_as_damaged();

  fs::path file_;
  std::optional<SQLite::Database> connection_;
};

// Throws DamagedRow.
template <typename Choice>
Choice stored_choice(const SQLite::Column& column) {
  const auto choice = parse_choice<Choice>(column.getString());
  if (!choice) throw DamagedRow();
  return *choice;
}

// An output folder as the tables hold it: the same however it was reached.
inline fs::path output_key(const fs::path& folder) {
  std::error_code failure;
  const fs::path real = fs::weakly_canonical(folder, failure);
  return failure ? folder : real;
}

}  // namespace halftune
