#include <array>

#include "history/database.h"

namespace halftune {
namespace {

// A released script never changes. To alter the schema, add another.
constexpr const char* to_version_1 = R"(
CREATE TABLE runs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  owner INTEGER NOT NULL,             -- the byte of the lock file that its recorder holds
  project TEXT NOT NULL DEFAULT '',
  settings TEXT NOT NULL DEFAULT '{}',
  output_dir TEXT NOT NULL,           -- with links resolved
  name TEXT NOT NULL,
  status TEXT NOT NULL DEFAULT 'running',
  started_at INTEGER NOT NULL,
  updated_at INTEGER NOT NULL DEFAULT 0,
  step INTEGER NOT NULL DEFAULT 0,
  steps INTEGER NOT NULL DEFAULT 0,   -- 0 until training begins
  loss REAL,
  export TEXT NOT NULL DEFAULT '',
  error TEXT NOT NULL DEFAULT '',
  bad_input INTEGER NOT NULL DEFAULT 0,
  note TEXT NOT NULL DEFAULT '',
  model_fingerprint TEXT NOT NULL DEFAULT '',
  data_fingerprint TEXT NOT NULL DEFAULT '',
  halftune_version TEXT NOT NULL DEFAULT '',
  libtorch_version TEXT NOT NULL DEFAULT ''
);
CREATE INDEX runs_by_output ON runs (output_dir, name);

CREATE TABLE steps (
  run INTEGER NOT NULL REFERENCES runs,
  step INTEGER NOT NULL,
  loss REAL,                          -- in each REAL column, NULL is NaN
  scale REAL,
  skipped INTEGER NOT NULL,
  seconds REAL,
  gradient_norm REAL,
  learning_rate REAL,
  on_accelerator INTEGER NOT NULL,
  memory_allocated INTEGER NOT NULL,
  memory_reserved INTEGER NOT NULL,
  memory_peak INTEGER NOT NULL,
  memory_total INTEGER NOT NULL,
  examples BLOB NOT NULL,             -- timestep and loss of each, as little-endian doubles
  PRIMARY KEY (run, step)
) WITHOUT ROWID;

CREATE TABLE events (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  step INTEGER NOT NULL,              -- the one that it follows
  kind TEXT NOT NULL,
  body BLOB NOT NULL                  -- the JSON event as CBOR
);
CREATE INDEX events_by_step ON events (run, step);

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  position INTEGER NOT NULL,
  project TEXT NOT NULL,
  overrides BLOB NOT NULL,            -- each ends with a zero byte
  output_dir TEXT NOT NULL,
  name TEXT NOT NULL,
  status TEXT NOT NULL DEFAULT 'waiting',
  step INTEGER NOT NULL DEFAULT 0,
  steps INTEGER NOT NULL DEFAULT 0,   -- 0 until training begins
  error TEXT NOT NULL DEFAULT ''
);

CREATE TABLE runner (stop_requested INTEGER NOT NULL);
INSERT INTO runner VALUES (0);
)";

constexpr const char* to_version_2 = R"(
ALTER TABLE runs ADD medium TEXT NOT NULL DEFAULT 'pictures';
ALTER TABLE runs ADD perplexity REAL;
ALTER TABLE runs ADD tokens_per_second REAL;
ALTER TABLE steps ADD tokens INTEGER NOT NULL DEFAULT 0;
)";

constexpr const char* to_version_3 = R"(
ALTER TABLE runs ADD run_id TEXT NOT NULL DEFAULT '';  -- the identity in its checkpoints
ALTER TABLE runs ADD best_step INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD best_export TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD settings TEXT;                    -- NULL: it reads its project file when it starts
ALTER TABLE jobs ADD run INTEGER NOT NULL DEFAULT 0;   -- the record that it trains; 0: none is known
CREATE TABLE settled_backlogs (file TEXT PRIMARY KEY) WITHOUT ROWID;
)";

constexpr const char* to_version_4 = R"(
ALTER TABLE runs ADD margin REAL;
ALTER TABLE runs ADD win_rate REAL;
ALTER TABLE steps ADD margin REAL;
ALTER TABLE steps ADD win_rate REAL;  -- NULL: the step has no preference pairs
ALTER TABLE steps ADD chosen_reward REAL;
ALTER TABLE steps ADD rejected_reward REAL;
ALTER TABLE runs ADD likeness REAL;
ALTER TABLE runs ADD suggested_step INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD seconds REAL NOT NULL DEFAULT 0;  -- the sum of its steps'
UPDATE runs SET seconds = (SELECT total(seconds) FROM steps WHERE run = runs.id);
ALTER TABLE jobs ADD sweep INTEGER NOT NULL DEFAULT 0;  -- the id of its sweep's first job; 0: it is of none
CREATE INDEX events_by_kind ON events (run, kind, step);
)";

}  // namespace

Migrations history_migrations() {
  static constexpr std::array scripts = {to_version_1, to_version_2, to_version_3, to_version_4};
  return scripts;
}

}  // namespace halftune
