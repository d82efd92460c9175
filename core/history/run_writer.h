#pragma once

#include "history/attempt.h"
#include "history/database.h"

namespace halftune {

// Writes the events of one attempt into its run's record. Use it inside one Database::write.
class RunWriter {
 public:
  // Both must outlive it.
  RunWriter(Database& database, const Attempt& attempt, RecordPosition position);

  // `time` is that of the last event. Returns the position that holds once the transaction is committed.
  RecordPosition write(const std::vector<Event>& events, std::int64_t time);

 private:
  void open();
  void start(const StartedEvent& event);
  void end(const FinishedEvent& event);
  void note_checkpoint(const CheckpointEvent& event);
  void note_preview(const PreviewEvent& event);
  void note_suggestion(const Suggestion& suggestion);
  void warn(const WarningEvent& event);
  void store(std::int64_t step, const Event& event);
  void store_replacing(const Event& event);

  void take_over(std::optional<std::int64_t> earlier);
  void withdraw();
  void forget_after(std::int64_t step);
  void update_summary(std::int64_t time);
  void update_text_summary();
  void update_likeness();

  Database& database_;
  const Attempt& attempt_;
  RecordPosition position_;
  double unsummed_seconds_ = 0;  // of the steps that the run's own row lacks
};

}  // namespace halftune
