#include "ui/common/background.h"

#include <sys/resource.h>
#include <unistd.h>

#include <utility>

namespace halftune {

void yield_to_the_window() {
  // On Linux, each thread has its own.
  ::setpriority(PRIO_PROCESS, ::gettid(), ::getpriority(PRIO_PROCESS, ::getpid()) + 5);
}

Background::Background() { thread_.setMaxThreadCount(1); }

Background::~Background() {
  cancel();
  thread_.waitForDone();
}

void Background::cancel() {
  std::exchange(stop_, {}).request_stop();
  unanswered_ = 0;
}

void Background::enqueue(std::function<Delivery(const std::stop_token&)> job, Failed failed) {
  ++unanswered_;
  thread_.start([this, job = std::move(job), failed = std::move(failed), stop = stop_.get_token()] {
    if (stop.stop_requested()) return;
    yield_to_the_window();
    Delivery delivery;
    try {
      delivery = job(stop);
    } catch (const std::exception& error) {
      delivery = [failed, message = QString(error.what())] {
        failed ? failed(message) : qWarning("%s", qUtf8Printable(message));
      };
    }
    QMetaObject::invokeMethod(
        this,
        [this, stop, delivery] {
          if (stop.stop_requested()) return;
          --unanswered_;
          delivery();
        },
        Qt::QueuedConnection);
  });
}

}  // namespace halftune
