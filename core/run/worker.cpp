#include "run/worker.h"

#include "base/error.h"

namespace halftune {

FinishedEvent run_to_the_end(const Worker::Job& job, Channel& channel) {
  try {
    return job(channel);
  } catch (const Interrupted&) {
    return {.status = Outcome::stopped, .step = channel.last_step()};
  } catch (const InputError& error) {
    return {.status = Outcome::failed, .step = channel.last_step(), .error = error.what(), .bad_input = true};
  } catch (const std::exception& error) {
    return {.status = Outcome::failed, .step = channel.last_step(), .error = error.what()};
  }
}

Worker::Worker(Job job)
    : thread_([this, job = std::move(job)] { channel_.report(run_to_the_end(job, channel_)); }) {}

Worker::~Worker() {
  channel_.hold_unsaved_runs(false);
  channel_.send(Command::stop);
}

}  // namespace halftune
