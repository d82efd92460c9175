#pragma once

#include <functional>
#include <thread>

#include "run/channel.h"

namespace halftune {

// Runs one job on its own thread. However the job ends, the last event is one FinishedEvent.
class Worker {
 public:
  using Job = std::function<FinishedEvent(Channel&)>;

  explicit Worker(Job job);

  // Asks the job to stop, and waits for it.
  ~Worker();

  Channel& channel() { return channel_; }

 private:
  Channel channel_;
  std::jthread thread_;
};

// Whatever the job throws becomes its last event.
FinishedEvent run_to_the_end(const Worker::Job& job, Channel& channel);

}  // namespace halftune
