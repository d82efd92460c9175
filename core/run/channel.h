#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <utility>
#include <vector>

#include "base/error.h"
#include "run/events.h"

namespace halftune {

template <typename Item>
class Mailbox {
 public:
  void post(Item item) {
    {
      const std::scoped_lock lock(mutex_);
      items_.push_back(std::move(item));
    }
    arrived_.notify_all();
  }

  bool is_empty() {
    const std::scoped_lock lock(mutex_);
    return items_.empty();
  }

  // Everything posted so far. Waits that long for a first item.
  std::vector<Item> take(std::chrono::milliseconds patience = {}) {
    std::unique_lock lock(mutex_);
    if (patience.count() > 0) arrived_.wait_for(lock, patience, [&] { return !items_.empty(); });
    return std::exchange(items_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Item> items_;
};

// All that the worker and its consumer share. The worker never calls the consumer.
class Channel {
 public:
  // The consumer's end.
  void send(Command command) {
    if (command == Command::stop) stop_.request_stop();
    commands_.post(command);
  }
  std::vector<Event> take_events(std::chrono::milliseconds patience = {}) { return events_.take(patience); }
  // A run that has paused with a problem gives up once it is asked to stop, unless this holds it.
  void hold_unsaved_runs(bool hold) { holding_ = hold; }

  // The worker's end.
  bool holds_unsaved_runs() const { return holding_; }
  void report(Event event) {
    if (const auto* step = std::get_if<StepEvent>(&event)) last_step_ = step->step;
    events_.post(std::move(event));
  }
  void warn(std::string message) { report(WarningEvent{std::move(message)}); }
  std::vector<Command> take_commands(std::chrono::milliseconds patience = {}) {
    return commands_.take(patience);
  }
  bool has_commands() { return !commands_.is_empty(); }
  bool stopping() const { return stop_.stop_requested(); }
  std::stop_token stop_token() const { return stop_.get_token(); }
  void throw_if_stopping() const {
    if (stopping()) throw Interrupted();
  }
  void resumed_at(std::int64_t step) { last_step_ = step; }
  std::int64_t last_step() const { return last_step_; }

 private:
  Mailbox<Event> events_;
  Mailbox<Command> commands_;
  std::stop_source stop_;
  std::atomic<bool> holding_ = false;
  std::atomic<std::int64_t> last_step_ = 0;
};

}  // namespace halftune
