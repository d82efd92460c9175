#pragma once

#include <QObject>
#include <QTimer>

#include "results/kept_tries.h"
#include "results/trial_request.h"
#include "run/worker.h"

namespace halftune {

// Generates one image or a grid of them, and keeps that among the run's tries.
class Trial final : public QObject {
 public:
  struct Listener {
    std::function<void(const ProgressEvent&)> progressed;
    // After each image, and once a grid has its sheet.
    std::function<void(const KeptTry&)> grew;
    std::function<void(const FinishedEvent&)> ended;
  };

  Trial(const Engine& engine, Listener listener);

  bool busy() const { return worker_ != nullptr; }
  void start(const TrialRequest& request, TryKind kind, const GridAxes& axes, const KeptTries& store);
  // A grid keeps the images that it has.
  void stop();

 private:
  void take_events();

  const Engine& engine_;
  Listener listener_;
  Mailbox<KeptTry> news_;
  QTimer poll_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace halftune
