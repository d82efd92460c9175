#include "distributed/lifeline.h"

namespace halftune {

Lifeline::Lifeline(Backend backend, std::int64_t rank, Channel& channel)
    : backend_(std::move(backend)), rank_(rank), channel_(channel), thread_([this] { keep_in_touch(); }) {}

bool Lifeline::beat() {
  const std::vector<FinishedEvent> farewell = farewell_.take(std::chrono::milliseconds(100));
  nlohmann::json own = {{"stop", channel_.stopping()}};
  for (const FinishedEvent& event : farewell)
    own["farewell"] = {event.status, event.step, event.error, event.bad_input};
  for (std::int64_t rank = 0; const nlohmann::json& heard : backend_.exchange(own)) {
    if (const auto said = heard.find("farewell"); said != heard.end()) {
      ending_ = {.status = said->at(0), .step = said->at(1), .error = said->at(2), .bad_input = said->at(3)};
      ended_by_ = rank;
      return false;
    }
    if (rank_ == 0 && heard.at("stop").get<bool>() && !channel_.stopping()) channel_.send(Command::stop);
    ++rank;
  }
  return true;
}

void Lifeline::keep_in_touch() {
  try {
    while (beat()) continue;
    // No process may exit before all have heard.
    backend_.exchange({});
  } catch (const std::exception& error) {
    if (!ended_by_) ending_ = {.status = Outcome::failed, .error = error.what()};
  }
  ended_ = true;
  channel_.send(Command::stop);
}

FinishedEvent Lifeline::leave(FinishedEvent own) {
  farewell_.post(own);
  thread_.join();
  const bool stands = ended_by_ == rank_ || own.status == Outcome::completed || own.bad_input;
  if (!stands) {
    const bool another_failed = ended_by_ && ending_.status == Outcome::failed;
    own = {.status = ending_.status,
           .step = own.step,
           .error = another_failed ? concat("Rank ", *ended_by_, ": ", ending_.error) : ending_.error,
           .bad_input = ending_.bad_input};
  }
  if (rank_ > 0 && ended_by_) own.error.clear();
  return own;
}

}  // namespace halftune
