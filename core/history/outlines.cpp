#include "history/event_rows.h"
#include "history/run_rows.h"

namespace halftune {
namespace {

template <typename Kind>
std::optional<Kind> first_event(SQLite::Statement& rows, std::int64_t run, std::int64_t last_step) {
  Database::rebind(rows, run, last_step);
  std::optional<Event> event =
      rows.executeStep() ? decode_event(rows.getColumn(0).getString()) : std::nullopt;
  auto* found = event ? std::get_if<Kind>(&*event) : nullptr;
  return found == nullptr ? std::nullopt : std::optional(std::move(*found));
}

}  // namespace

std::map<std::int64_t, RunOutline> History::outlines() const {
  return database_->read([&] {
    const auto newest = [&](const char* kind, const char* order) {
      return database_->query(concat("SELECT body FROM events WHERE run = ? AND kind = '", kind,
                                     "' AND step <= ? ORDER BY step DESC, id ", order, " LIMIT 1"));
    };
    SQLite::Statement previews = newest("preview", "ASC");
    SQLite::Statement validations = newest("validation", "DESC");
    std::map<std::int64_t, RunOutline> all;
    for (SQLite::Statement row = database_->query("SELECT id FROM runs"); row.executeStep();) {
      const std::int64_t run = row.getColumn(0).getInt64();
      RunOutline& outline = all[run];
      const auto preview = first_event<PreviewEvent>(previews, run, INT64_MAX);
      if (preview && !preview->text) outline.preview = preview->path;
      const auto last = first_event<ValidationEvent>(validations, run, INT64_MAX);
      if (last && last->best_step > 0)
        outline.best = first_event<ValidationEvent>(validations, run, last->best_step);
    }
    return all;
  });
}

}  // namespace halftune
