#pragma once

#include <QElapsedTimer>
#include <QTimer>

#include "history/queue.h"
#include "ui/common/background.h"
#include "ui/state/notices.h"

namespace halftune {

inline constexpr const char* queue_topic = "queue";

// The queue, as of a moment ago. Another process trains it, so it goes on when the window closes.
class QueueWatch final : public QObject {
  Q_OBJECT

 public:
  explicit QueueWatch(Notices& notices);

  const std::vector<QueuedJob>& jobs() const { return jobs_; }
  bool running() const { return has_runner_ || starting_; }
  // Null while none is.
  const QueuedJob* running_job() const;
  const QString& problem() const { return problem_; }

  void refresh();
  void change(const std::function<void(Queue&)>& work, const std::function<void()>& done = {});
  void start_runner();

 Q_SIGNALS:
  void changed();
  void runner_ended();

 private:
  void take(std::vector<QueuedJob> jobs, bool has_runner);

  Notices& notices_;
  std::vector<QueuedJob> jobs_;
  bool has_runner_ = false;
  bool starting_ = false;
  QElapsedTimer since_started_;
  QString problem_;
  QTimer poll_;
  Background database_;
};

}  // namespace halftune
