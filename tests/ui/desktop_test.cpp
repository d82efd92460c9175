#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <QDBusConnection>
#include <QDBusConnectionInterface>
#include <QDBusMessage>
#include <QDBusUnixFileDescriptor>
#include <QDBusVirtualObject>
#include <QProcess>
#include <QStringList>

#include "base/process.h"
#include "history/queue.h"
#include "power/keep_awake.h"
#include "tests/ui/support/desk.h"

namespace halftune {
namespace {

// logind, the sessions of GNOME and KDE, and the notification service, on the private bus.
class FakeDesktop final : public QDBusVirtualObject {
 public:
  static constexpr std::size_t inhibitors = 3;

  FakeDesktop() {
    bus_.registerVirtualObject("/org", this, QDBusConnection::SubPath);
    for (const char* name : services_) bus_.registerService(name);
  }
  ~FakeDesktop() override {
    for (const char* name : services_) bus_.unregisterService(name);
    bus_.unregisterObject("/org");
    QDBusConnection::disconnectFromBus("desktop");
  }

  // A lock holds while it is open, and a session's inhibitor while its caller is on the bus.
  std::size_t held() const {
    const auto is_open = [](const QDBusUnixFileDescriptor& descriptor) {
      pollfd lock{.fd = descriptor.fileDescriptor()};
      return ::poll(&lock, 1, 0) == 0;
    };
    const auto is_on_bus = [&](const QString& caller) {
      return bus_.interface()->isServiceRegistered(caller).value();
    };
    return static_cast<std::size_t>(std::ranges::count_if(locks_, is_open) +
                                    std::ranges::count_if(callers_, is_on_bus));
  }

  bool answers = true;
  QStringList notifications;

 private:
  QString introspect(const QString& /*path*/) const override { return {}; }

  bool handleMessage(const QDBusMessage& message, const QDBusConnection& connection) override {
    const QString call =
        QStringList{message.path(), message.interface(), message.member(), message.signature()}.join(' ');
    if (!answers) return true;
    if (call.endsWith(" Notify susssasa{sv}i")) notifications << message.arguments()[3].toString();
    if (call ==
            "/org/freedesktop/PowerManagement/Inhibit org.freedesktop.PowerManagement.Inhibit Inhibit ss" ||
        (call == "/org/gnome/SessionManager org.gnome.SessionManager Inhibit susu" &&
         message.arguments()[3] == 4U)) {
      callers_.push_back(message.service());
      return connection.send(message.createReply(QVariant(1U)));
    }
    if (call != "/org/freedesktop/login1 org.freedesktop.login1.Manager Inhibit ssss") return true;
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return false;
    locks_.emplace_back().giveFileDescriptor(ends[0]);
    QDBusUnixFileDescriptor theirs;
    theirs.giveFileDescriptor(ends[1]);
    return connection.send(message.createReply(QVariant::fromValue(theirs)));
  }

  std::array<const char*, 4> services_ = {"org.freedesktop.login1", "org.gnome.SessionManager",
                                          "org.freedesktop.PowerManagement", "org.freedesktop.Notifications"};
  QDBusConnection bus_ = QDBusConnection::connectToBus(QDBusConnection::SessionBus, "desktop");
  std::vector<QDBusUnixFileDescriptor> locks_;
  std::vector<QString> callers_;
};

void start_halftune(QProcess& process, const QStringList& arguments) {
  process.start((installation_folder() / "bin/halftune").c_str(), arguments);
  ASSERT_TRUE(process.waitForStarted());
}

TEST(Desktop, TheWindowKeepsItAwakeOnlyWhileTrainingAndNotifiesAtTheEnd) {
  const FakeDesktop desktop;
  Desk desk;
  desk.open(desk.write_project("steps = 60"));
  EXPECT_EQ(desktop.held(), 0);
  desk.press(Qt::Key_R, Qt::ControlModifier);
  wait_until("the inhibitors", [&] { return desktop.held() == FakeDesktop::inhibitors; });
  desk.click("Pause");
  wait_until("their release", [&] { return desktop.held() == 0; });
  desk.click("Resume");
  wait_until("the notification", [&] { return !desktop.notifications.isEmpty(); });
  EXPECT_EQ(desktop.notifications, QStringList{"Training has finished"});
  wait_until("their release", [&] { return desktop.held() == 0; });
}

TEST(Desktop, TrainAndTheQueueKeepItAwakeUntilTheyEnd) {
  const FakeDesktop desktop;
  Desk desk;
  const fs::path project = desk.write_project("steps = 100000");
  Queue().add(project, {"output.name=queued"});
  // The runner holds its own beside its child's, for the time between jobs.
  for (const auto& [arguments, holders] :
       {std::pair(QStringList{"train", project.c_str()}, 1UL), std::pair(QStringList{"queue", "run"}, 2UL)}) {
    QProcess process;
    start_halftune(process, arguments);
    const std::size_t expected = holders * FakeDesktop::inhibitors;
    wait_until("the inhibitors", [&] { return desktop.held() == expected; });
    process.terminate();
    wait_until("the end", [&] { return process.state() == QProcess::NotRunning && desktop.held() == 0; });
  }
}

TEST(Desktop, OneThatNeverAnswersDoesNotDelayARun) {
  FakeDesktop desktop;
  desktop.answers = false;
  QElapsedTimer clock;
  clock.start();
  {
    const KeepAwake awake;
  }
  EXPECT_LT(clock.elapsed(), 2000);
  Desk desk;
  QProcess process;
  start_halftune(process, {"train", desk.write_project("steps = 1").c_str(), "--set", "preview.every=0"});
  wait_until("the end", [&] { return process.state() == QProcess::NotRunning; });
  EXPECT_EQ(process.exitCode(), 0);
}

}  // namespace
}  // namespace halftune
