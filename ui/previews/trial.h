#pragma once

#include <QObject>
#include <QTemporaryDir>
#include <QTimer>

#include "data/images/image.h"
#include "run/engine.h"
#include "run/worker.h"
#include "ui/state/run_log.h"

// The control image with which a ControlNet is tried, or the reference for an edit LoRA.
namespace halftune {

struct TrialControl {
  enum class Kind { in_preview, as_it_is, edges };

  fs::path file;
  Kind kind = Kind::in_preview;
};

struct TrialRequest {
  Project project;
  CheckpointEvent checkpoint;
  std::string prompt;
  std::int64_t seed = 0;
  double strength = 1;   // of an adapter or a ControlNet
  TrialControl control;  // of the latter, or an edit's reference
  std::string system;    // for a language model
};

// With what the step's result has been exported as.
SampleRequest sample_request(const TrialRequest& trial, const fs::path& exported);

// Throws RunError if the folder could not be made.
fs::path scratch_path(const QTemporaryDir& scratch, const char* name);

// Tries a saved step: draws one image into the run's previews folder.
class Trial final : public QObject {
 public:
  using Progress = std::function<void(const ProgressEvent&)>;
  using Ended = std::function<void(const FinishedEvent&, const PreviewEvent& result)>;

  Trial(const Engine& engine, Progress progress, Ended ended);

  bool busy() const { return worker_ != nullptr; }
  void start(const TrialRequest& request);
  void stop();

 private:
  void take_events();

  const Engine& engine_;
  Progress progress_;
  Ended ended_;
  PreviewEvent result_;
  QTimer poll_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace halftune
