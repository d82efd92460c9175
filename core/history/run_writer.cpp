#include "history/run_writer.h"

#include <cmath>

#include "history/database.h"
#include "history/event_rows.h"
#include "history/run_rows.h"
#include "run/likeness.h"

namespace halftune {
namespace {

constexpr std::int64_t steps_in_summary = 50;

}  // namespace

RunWriter::RunWriter(Database& database, const Attempt& attempt, RecordPosition position)
    : database_(database), attempt_(attempt), position_(std::move(position)) {}

RecordPosition RunWriter::write(const std::vector<Event>& events, std::int64_t time) {
  // A later resume has taken over while these events were held up by a lock.
  if (position_.run &&
      database_.number("SELECT owner FROM runs WHERE id = ?", *position_.run) != attempt_.owner)
    return position_;
  if (!std::exchange(position_.opened, true)) open();

  StepInserter steps(database_);
  for (const Event& event : events) {
    if (const auto* started = std::get_if<StartedEvent>(&event)) start(*started);
    if (const auto* warning = std::get_if<WarningEvent>(&event)) warn(*warning);
    if (!position_.run) continue;
    if (const auto* step = std::get_if<StepEvent>(&event)) {
      steps.insert(*position_.run, *step);
      position_.step = step->step;
      if (std::isfinite(step->seconds)) unsummed_seconds_ += step->seconds;
    }
    if (std::holds_alternative<BlocksEvent>(event) || std::holds_alternative<SourceLossesEvent>(event)) {
      store_replacing(event);
    }
    if (const auto* rescue = std::get_if<RescueEvent>(&event)) {
      forget_after(position_.step = rescue->step);
      store(rescue->step, event);
    }
    if (const auto* plan = std::get_if<MemoryPlanEvent>(&event)) store(plan->step, event);
    if (const auto* validation = std::get_if<ValidationEvent>(&event)) store(validation->step, event);
    if (const auto* inspection = std::get_if<InspectionEvent>(&event)) store(inspection->step, event);
    if (const auto* preview = std::get_if<PreviewEvent>(&event)) note_preview(*preview);
    if (const auto* pick = std::get_if<SuggestionEvent>(&event)) note_suggestion(pick->suggestion);
    if (const auto* checkpoint = std::get_if<CheckpointEvent>(&event)) note_checkpoint(*checkpoint);
    if (const auto* finished = std::get_if<FinishedEvent>(&event)) end(*finished);
  }
  if (position_.run) update_summary(time);
  return position_;
}

// A run is listed while it prepares. One that goes on is not touched before its start, which says which run
// it is, and may yet be refused.
void RunWriter::open() {
  if (attempt_.resume &&
      (attempt_.found_checkpoints || last_run_at(database_, attempt_.output_dir, attempt_.name))) {
    return;
  }
  const auto earlier = unstarted_run(database_, attempt_);
  take_over(earlier);
  position_.provisional = !earlier;
}

void RunWriter::start(const StartedEvent& event) {
  if (!position_.run) {
    const auto earlier = continued_run(database_, attempt_, event);
    if (earlier) follow_moved_files(database_, *earlier, attempt_.output_dir);
    take_over(earlier ? earlier : unstarted_run(database_, attempt_));
  }
  position_.provisional = false;
  forget_after(event.step);
  // The run makes it anew, from what its checkpoint knows.
  note_suggestion({});
  if (event.step == 0) {
    // What came before step 1 is about to come again.
    database_.execute("DELETE FROM events WHERE run = ? AND kind <> 'warning'", *position_.run);
  }
  position_.step = event.step;
  // A run from 0.1.0 has an identity only once a checkpoint holds it.
  database_.execute("UPDATE runs SET run_id = ? WHERE id = ? AND (steps = 0 OR ? = 0)", event.run_id,
                    *position_.run, event.step);
  database_.execute(
      "UPDATE runs SET steps = ?, model_fingerprint = ?, data_fingerprint = ?, "
      "libtorch_version = ? WHERE id = ?",
      event.steps, event.model_fingerprint, event.data_fingerprint, event.libtorch, *position_.run);
  if (!event.model_defaults.empty()) {
    database_.execute("UPDATE runs SET settings = json_patch(settings, ?) WHERE id = ?", event.model_defaults,
                      *position_.run);
  }
  // Not left to the runner, which may die, or find the database locked. A job from 0.1.0 gets its settings
  // here.
  database_.execute("UPDATE jobs SET run = ?, steps = ?, settings = coalesce(settings, ?) WHERE id = ?",
                    *position_.run, event.steps, attempt_.settings, attempt_.job);
  store_replacing(event);
  for (const WarningEvent& warning : std::exchange(position_.early_warnings, {})) warn(warning);
}

void RunWriter::end(const FinishedEvent& event) {
  if (position_.provisional && event.bad_input) return withdraw();
  if (event.suggestion) note_suggestion(*event.suggestion);
  database_.execute(
      "UPDATE runs SET status = ?, export = ?, error = ?, bad_input = ?, best_step = ?, best_export = ? "
      "WHERE id = ?",
      event.status, event.exported, event.error, event.bad_input, event.best_step, event.best_exported,
      *position_.run);
}

void RunWriter::note_checkpoint(const CheckpointEvent& event) {
  if (const fs::path folder = fs::path(event.path).parent_path(); folder.filename() == "checkpoints")
    follow_moved_run(database_, *position_.run, output_key(folder.parent_path()));
  store(event.step, event);
  if (database_.number("SELECT 1 FROM runs WHERE id = ? AND run_id = ''", *position_.run)) {
    database_.execute("UPDATE runs SET run_id = ? WHERE id = ?", last_start(database_, *position_.run).run_id,
                      *position_.run);
  }
}

void RunWriter::note_preview(const PreviewEvent& event) {
  store(event.step, event);
  if (event.score) update_likeness();
}

void RunWriter::note_suggestion(const Suggestion& suggestion) {
  database_.execute("DELETE FROM events WHERE run = ? AND step = 0 AND kind = 'suggestion'", *position_.run);
  if (suggestion.step > 0) store(0, SuggestionEvent{suggestion});
  database_.execute("UPDATE runs SET suggested_step = ? WHERE id = ?", suggestion.step, *position_.run);
}

// Each resume repeats the warnings about the data.
void RunWriter::warn(const WarningEvent& event) {
  if (!position_.run) return position_.early_warnings.push_back(event);
  const bool known = database_
                         .number("SELECT id FROM events WHERE run = ? AND kind = 'warning' AND body = ?",
                                 *position_.run, encode_event(event).body)
                         .has_value();
  if (!known) store(position_.step, event);
}

// A preview can be asked for twice at one step.
void RunWriter::store(std::int64_t step, const Event& event) {
  const EncodedEvent encoded = encode_event(event);
  database_.execute(
      "INSERT INTO events (run, step, kind, body) SELECT ?1, ?2, ?3, ?4 "
      "WHERE NOT EXISTS (SELECT 1 FROM events WHERE run = ?1 AND step = ?2 AND body = ?4)",
      *position_.run, step, encoded.kind, encoded.body);
}

// For what describes the whole run.
void RunWriter::store_replacing(const Event& event) {
  database_.execute("DELETE FROM events WHERE run = ? AND step = 0 AND kind = ?", *position_.run,
                    encode_event(event).kind);
  store(0, event);
}

// Without an earlier record, it makes one.
void RunWriter::take_over(std::optional<std::int64_t> earlier) {
  if (!earlier) {
    database_.execute("INSERT INTO runs (owner, output_dir, name, started_at) VALUES (0, '', '', ?)",
                      attempt_.started_at);
  }
  position_.run = earlier.value_or(database_.inserted_id());
  database_.execute(
      "UPDATE runs SET owner = ?, project = ?, settings = ?, output_dir = ?, name = ?, medium = ?, "
      "halftune_version = ?, status = 'running', export = '', error = '', bad_input = 0, best_step = 0, "
      "best_export = '' WHERE id = ?",
      attempt_.owner, attempt_.project, attempt_.settings, attempt_.output_dir, attempt_.name,
      attempt_.medium, attempt_.version, *position_.run);
}

// Its number goes back too, if no run has taken a later one.
void RunWriter::withdraw() {
  const std::int64_t run = *position_.run;
  database_.execute("DELETE FROM events WHERE run = ?", run);
  database_.execute("DELETE FROM runs WHERE id = ?", run);
  database_.execute("UPDATE sqlite_sequence SET seq = seq - 1 WHERE name = 'runs' AND seq = ?", run);
  position_.run.reset();
}

void RunWriter::forget_after(std::int64_t step) {
  const std::int64_t run = *position_.run;
  database_.execute("DELETE FROM steps WHERE run = ? AND step > ?", run, step);
  database_.execute(
      "UPDATE runs SET seconds = (SELECT total(seconds) FROM steps WHERE run = ?1) WHERE id = ?1", run);
  unsummed_seconds_ = 0;
  // A warning may be all that explains why the run had to be resumed.
  database_.execute("UPDATE events SET step = ?2 WHERE run = ?1 AND step > ?2 AND kind = 'warning'", run,
                    step);
  database_.execute("DELETE FROM events WHERE run = ? AND step > ?", run, step);
  if (attempt_.medium == Medium::images) update_likeness();
}

// Kept in the run's own row, so that listing runs reads no steps.
void RunWriter::update_summary(std::int64_t time) {
  database_.execute(
      "UPDATE runs SET step = ?2, updated_at = ?4, seconds = seconds + ?5, loss = (SELECT avg(loss) FROM "
      "(SELECT loss FROM steps WHERE run = ?1 AND abs(loss) < 1e999 ORDER BY step DESC LIMIT ?3)) "
      "WHERE id = ?1",
      *position_.run, position_.step, steps_in_summary, time, std::exchange(unsummed_seconds_, 0));
  if (attempt_.medium == Medium::text) update_text_summary();
}

void RunWriter::update_likeness() {
  std::map<std::int64_t, StepScore> steps;
  SQLite::Statement row = database_.query(
      "SELECT body FROM events WHERE run = ? AND step > 0 AND kind = 'preview'", *position_.run);
  while (row.executeStep()) {
    const auto event = decode_event(row.getColumn(0).getString());
    const auto* preview = event ? std::get_if<PreviewEvent>(&*event) : nullptr;
    if (preview != nullptr && preview->score) steps[preview->step].add(*preview->score);
  }
  double highest = NAN;
  for (const auto& [step, score] : steps) highest = std::fmax(highest, score.likeness);
  database_.execute("UPDATE runs SET likeness = ? WHERE id = ?", highest, *position_.run);
}

void RunWriter::update_text_summary() {
  SQLite::Statement last = database_.query(
      "SELECT body FROM events WHERE run = ? AND kind = 'validation' ORDER BY step DESC, id DESC LIMIT 1",
      *position_.run);
  const auto event = last.executeStep() ? decode_event(last.getColumn(0).getString()) : std::nullopt;
  const auto* found = event ? std::get_if<ValidationEvent>(&*event) : nullptr;
  static const ValidationEvent none;
  const ValidationEvent& validation = found != nullptr ? *found : none;
  // SQLite stores NaN as NULL.
  const Preference preference = validation.preference.value_or(Preference{NAN, NAN});
  database_.execute(
      "UPDATE runs SET perplexity = ?2, margin = ?3, win_rate = ?4, tokens_per_second = "
      "(SELECT sum(tokens) / sum(seconds) FROM "
      "(SELECT tokens, seconds FROM steps WHERE run = ?1 ORDER BY step DESC LIMIT ?5)) WHERE id = ?1",
      *position_.run, validation.perplexity.value_or(NAN), preference.margin, preference.win_rate,
      steps_in_summary);
}

}  // namespace halftune
