#include "tensorboard/tensorboard_log.h"

#include <chrono>

#include "tensorboard/event_file.h"

namespace halftune {

TensorBoardLog::TensorBoardLog(const OutputSettings& output, Mailbox<std::string>& warnings)
    : warnings_(warnings), writing_(output.tensorboard) {
  if (!output.tensorboard) return;
  try {
    thread_ = std::thread(&TensorBoardLog::keep_writing, this, output.dir / "tensorboard" / output.name);
  } catch (const std::system_error& error) {
    give_up(error);
  }
}

void TensorBoardLog::record(const Event& event) {
  if (!writing_) return;
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  arrived_.post(TimedEvent{event, now.count()});
}

void TensorBoardLog::finish() {
  if (writing_.exchange(false)) arrived_.post(std::nullopt);
  if (thread_.joinable()) thread_.join();
}

void TensorBoardLog::keep_writing(const fs::path& folder) try {
  // Not before the start, since a run that is refused must leave an earlier one's files alone.
  std::optional<EventFile> file;
  for (bool last = false; !last;) {
    for (const std::optional<TimedEvent>& timed : arrived_.take(std::chrono::hours(1))) {
      last = last || !timed;
      if (last) break;
      if (const auto* started = std::get_if<StartedEvent>(&timed->event)) {
        file.emplace(folder, RecordTime{timed->wall_time, started->step});
      }
      if (file) file->add(timed->event, timed->wall_time);
    }
    if (file) file->flush();
  }
} catch (const std::exception& error) {
  give_up(error);
}

void TensorBoardLog::give_up(const std::exception& error) {
  writing_ = false;
  warnings_.post(
      concat("Training goes on without TensorBoard's files, until the run is resumed. ", error.what()));
}

}  // namespace halftune
