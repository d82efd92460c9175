#pragma once

#include "history/attempt.h"
#include "history/database.h"

namespace halftune {

// Events that the database would not take, in a file beside it. They outlast their process, and whoever next
// opens the history writes them.
class Backlog {
 public:
  // For the events that follow that position.
  Backlog(const fs::path& database, const Attempt& attempt, const RecordPosition& position);

  const fs::path& file() const { return file_; }

  // `events` begins with those that were kept before. Throws RunError.
  void keep(const std::vector<Event>& events);

 private:
  fs::path file_;
  std::string header_;
  std::size_t kept_events_ = 0;
  std::uintmax_t kept_bytes_ = 0;
};

// Does `write` in a transaction, unless that was done for this file before, and deletes the file.
void settle_backlog(Database& database, const fs::path& file, const std::function<void()>& write);

// Writes the backlogs of the processes that have ended, oldest first. Throws as Database::write does.
void catch_up(Database& database);

}  // namespace halftune
