#pragma once

#include <optional>

#include "power/keep_awake.h"
#include "ui/state/studio.h"

namespace halftune {

// Keeps the machine awake while the window trains, and notifies the desktop when a run or the queue ends.
class Desktop final : public QObject {
 public:
  Desktop(Studio& studio, QWidget* window);

 private:
  void follow_work();
  void announce_run(const FinishedEvent& event);
  void announce_queue();
  void notify(const QString& title, const QString& text);

  Studio& studio_;
  QWidget* window_;
  std::optional<KeepAwake> awake_;
  Background notifier_;
};

}  // namespace halftune
