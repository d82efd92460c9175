#include "ui/window/desktop.h"

#include <QApplication>
#include <QDBusConnection>
#include <QDBusMessage>
#include <QStringList>
#include <QVariantMap>
#include <algorithm>

#include "ui/common/text.h"

namespace halftune {
namespace {

void send_notification(const QString& title, const QString& text) {
  QDBusMessage call =
      QDBusMessage::createMethodCall("org.freedesktop.Notifications", "/org/freedesktop/Notifications",
                                     "org.freedesktop.Notifications", "Notify");
  call.setArguments({"Halftune", 0U, "", title, text.toHtmlEscaped(), QStringList(), QVariantMap(), -1});
  QDBusConnection::sessionBus().send(call);
}

}  // namespace

Desktop::Desktop(Studio& studio, QWidget* window) : studio_(studio), window_(window) {
  connect(&studio.run, &RunSession::state_changed, this, &Desktop::follow_work);
  connect(&studio.run, &RunSession::finished, this, &Desktop::announce_run);
  connect(&studio.queue, &QueueWatch::runner_ended, this, &Desktop::announce_queue);
}

// The queue's runner keeps the machine awake by itself.
void Desktop::follow_work() {
  if (!studio_.run.active() || studio_.run.state() == RunState::paused) return awake_.reset();
  if (awake_) return;
  const bool begins = studio_.run.state() == RunState::preparing;
  awake_.emplace([this, begins] {
    if (!begins) return;
    QMetaObject::invokeMethod(
        this, [this] { studio_.run.remark("This desktop does not let Halftune keep the machine awake."); },
        Qt::QueuedConnection);
  });
}

void Desktop::announce_run(const FinishedEvent& event) {
  const QString name = to_qt(studio_.run.log().project.settings.output.name);
  if (event.status == Outcome::completed) notify("Training has finished", name + " is ready.");
  if (event.status == Outcome::failed) notify("Training has failed", to_qt(event.error));
}

void Desktop::announce_queue() {
  const auto count = [this](JobStatus status) {
    return std::ranges::count(studio_.queue.jobs(), status, &QueuedJob::status);
  };
  if (count(JobStatus::waiting) > 0) return;
  notify("The queue has finished",
         QString("%1 completed, %2 failed.").arg(count(JobStatus::completed)).arg(count(JobStatus::failed)));
}

void Desktop::notify(const QString& title, const QString& text) {
  QApplication::alert(window_);
  notifier_.append([title, text] { send_notification(title, text); }, [] {});
}

}  // namespace halftune
