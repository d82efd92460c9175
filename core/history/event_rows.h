#pragma once

#include "history/database.h"
#include "run/events.h"

// Between events and rows. Steps have columns of their own, since there may be millions.
namespace halftune {

class StepInserter {
 public:
  explicit StepInserter(Database& database);
  void insert(std::int64_t run, const StepEvent& event);

 private:
  SQLite::Statement statement_;
};

void for_each_step(Database& database, std::int64_t run, const std::function<void(StepEvent)>& receive);

struct EncodedEvent {
  std::string kind;
  Blob body;
};

// CBOR, which unlike JSON text keeps paths that are not UTF-8.
EncodedEvent encode_event(const Event& event);

// Unset for an event that this release does not know. Throws DamagedRow.
std::optional<Event> decode_event(const std::string& body);

}  // namespace halftune
