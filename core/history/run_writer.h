#pragma once

#include "history/database.h"
#include "run/engine.h"

namespace halftune {

// Decides which stored run the events of one attempt belong to, and writes them there.
class RunWriter {
 public:
  // `owner` is the Presence slot that the caller holds.
  RunWriter(Database& database, TrainRequest request, Medium medium, std::int64_t owner,
            std::int64_t started_at);

  // All or none, so the same events may be offered again after a failure.
  void write(const std::vector<Event>& events);

 private:
  struct Position {
    std::optional<std::int64_t> run;  // unset: a resume that has not started yet
    std::int64_t step = 0;
    std::vector<WarningEvent> early_warnings;  // held until there is a run
  };

  void apply(const std::vector<Event>& events);
  void start(const StartedEvent& event);
  void end(const FinishedEvent& event);
  void warn(const WarningEvent& event);
  void store(std::int64_t step, const Event& event);
  void store_replacing(const Event& event);

  std::optional<std::int64_t> newest_trained_run();
  bool is_continued_by(std::int64_t run, const StartedEvent& event);
  std::int64_t untrained_run();
  void take_over(std::int64_t run);
  void forget_after(std::int64_t step);
  void update_summary();
  void update_text_summary();

  Database& database_;
  TrainRequest request_;
  Medium medium_;
  fs::path output_dir_;
  std::int64_t owner_;
  std::int64_t started_at_;
  Position position_;
};

}  // namespace halftune
