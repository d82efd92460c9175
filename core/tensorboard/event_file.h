#pragma once

#include <fstream>
#include <set>
#include <string>
#include <utility>

#include "base/files.h"
#include "run/events.h"
#include "tensorboard/event_records.h"

namespace halftune {

// One sitting of a run, as a new event file after those in the folder. Throws InputError or RunError.
class EventFile {
 public:
  // The moment's step is the last one that was done before.
  EventFile(const fs::path& folder, RecordTime start);

  void add(const Event& event, double wall_time);
  void flush();

 private:
  void add_step(const StepEvent& step, double wall_time);
  void add_validation(const ValidationEvent& validation, double wall_time);
  void add_preview(const PreviewEvent& preview, double wall_time);
  void add_once(std::int64_t step, const std::string& tag, const std::string& record);
  void write(const std::string& record);
  void require_written() const;

  fs::path path_;
  std::ofstream stream_;
  // Validations and previews, which a resume or a command can repeat at a step that stays.
  std::set<std::pair<std::int64_t, std::string>> added_;
};

}  // namespace halftune
