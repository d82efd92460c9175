#include "history/event_rows.h"
#include "history/run_rows.h"

namespace halftune {
namespace {

std::optional<Event> only_event(Database& database, std::int64_t run, const std::string& kind) {
  SQLite::Statement row =
      database.query("SELECT body FROM events WHERE run = ? AND step = 0 AND kind = ?", run, kind);
  return row.executeStep() ? decode_event(row.getColumn(0).getString()) : std::nullopt;
}

}  // namespace

StartedEvent last_start(Database& database, std::int64_t run) {
  Event event = only_event(database, run, "started").value_or(StartedEvent{});
  auto* started = std::get_if<StartedEvent>(&event);
  if (started == nullptr) throw DamagedRow();
  started->step = 0;
  return std::move(*started);
}

void replay_run(Database& database, std::int64_t id, const std::function<void(const Event&)>& receive) {
  // While this statement is open, the others see the run as it was at the same moment.
  SQLite::Statement run = database.query("SELECT * FROM runs WHERE id = ?", id);
  if (!run.executeStep()) throw unknown_run(id);

  receive(last_start(database, id));
  if (const auto blocks = only_event(database, id, "blocks")) receive(*blocks);

  SQLite::Statement other = database.query(
      "SELECT step, body FROM events WHERE run = ? AND kind NOT IN ('started', 'blocks', 'suggestion') "
      "ORDER BY step, id",
      id);
  other.executeStep();
  const auto give_others_before = [&](std::int64_t step) {
    for (; other.hasRow() && other.getColumn(0).getInt64() < step; other.executeStep()) {
      if (const auto event = decode_event(other.getColumn(1).getString())) receive(*event);
    }
  };
  for_each_step(database, id, [&](StepEvent step) {
    give_others_before(step.step);
    receive(std::move(step));
  });
  give_others_before(INT64_MAX);

  std::optional<Suggestion> suggestion;
  if (const auto event = only_event(database, id, "suggestion")) {
    if (const auto* suggested = std::get_if<SuggestionEvent>(&*event)) suggestion = suggested->suggestion;
    receive(*event);
  }

  if (const auto outcome = parse_choice<Outcome>(run.getColumn("status").getString())) {
    receive(FinishedEvent{.status = *outcome,
                          .step = run.getColumn("step").getInt64(),
                          .exported = run.getColumn("export").getString(),
                          .error = run.getColumn("error").getString(),
                          .bad_input = run.getColumn("bad_input").getInt() != 0,
                          .best_step = run.getColumn("best_step").getInt64(),
                          .best_exported = run.getColumn("best_export").getString(),
                          .suggestion = std::move(suggestion)});
  }
}

}  // namespace halftune
