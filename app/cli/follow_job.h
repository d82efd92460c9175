#pragma once

#include "app/cli/commands.h"
#include "app/cli/followers.h"
#include "project/settings.h"
#include "run/engine.h"
#include "run/worker.h"

namespace halftune {

// `answer`: standard output gets only the text that a model wrote.
enum class Reporting { console, json, answer };

// Runs the job on a worker, prints its events and turns signals into commands. Returns its last event.
FinishedEvent follow_job(const Worker::Job& job, Reporting reporting);

// The same for a run, which goes into the history. A fault in making the request is a finished event too.
FinishedEvent follow_training(const Engine& engine, const std::function<TrainRequest()>& make_request,
                              bool json, const std::string& resume_hint, Followers* followers = nullptr,
                              std::int64_t queued_job = 0);

int exit_status(const FinishedEvent& finished);

// For work that leaves nothing when it is stopped.
inline int finished_or_failed(const FinishedEvent& finished) {
  return finished.status == Outcome::stopped ? exit_failed : exit_status(finished);
}

// Fetches the models that are named by id and not cached. Progress goes to stderr, so stdout keeps the
// answer.
void download_with_progress(const ModelSettings& settings);

}  // namespace halftune
