#pragma once

#include <QDBusUnixFileDescriptor>

#include "ui/state/studio.h"

namespace halftune {

// Keeps the machine awake while a run or the queue trains, and notifies the desktop at the end.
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
  bool working_ = false;
  QDBusUnixFileDescriptor sleep_lock_;  // logind holds sleep off for as long as it is open
  Background lock_caller_;
  Background notifier_;
};

}  // namespace halftune
