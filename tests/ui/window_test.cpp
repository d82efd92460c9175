#include <poll.h>
#include <unistd.h>

#include <QApplication>
#include <QDBusConnection>
#include <QDBusMessage>
#include <QDBusVirtualObject>
#include <QStringList>

#include "tests/ui/support/desk.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

// logind and the notification service, on the private bus.
class FakeDesktop final : public QDBusVirtualObject {
 public:
  FakeDesktop() {
    bus_.registerVirtualObject("/org/freedesktop", this, QDBusConnection::SubPath);
    for (const char* name : {"org.freedesktop.login1", "org.freedesktop.Notifications"})
      bus_.registerService(name);
  }
  ~FakeDesktop() override {
    bus_.unregisterObject("/org/freedesktop");
    QDBusConnection::disconnectFromBus("desktop");
  }

  bool is_kept_awake() const {
    pollfd lock{.fd = lock_.fileDescriptor()};
    return lock_.isValid() && ::poll(&lock, 1, 0) == 0;
  }

  QStringList notifications;

 private:
  QString introspect(const QString& /*path*/) const override { return {}; }

  bool handleMessage(const QDBusMessage& message, const QDBusConnection& connection) override {
    if (message.member() == "Notify" && message.signature() == "susssasa{sv}i")
      notifications << message.arguments()[3].toString();
    if (message.member() != "Inhibit" || message.signature() != "ssss") return true;
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0) return false;
    lock_.giveFileDescriptor(ends[0]);
    QDBusUnixFileDescriptor theirs;
    theirs.giveFileDescriptor(ends[1]);
    return connection.send(message.createReply(QVariant::fromValue(theirs)));
  }

  QDBusConnection bus_ = QDBusConnection::connectToBus(QDBusConnection::SessionBus, "desktop");
  QDBusUnixFileDescriptor lock_;
};

TEST(Window, KeepsTheMachineAwakeOnlyWhileTrainingAndNotifiesAtTheEnd) {
  const FakeDesktop desktop;
  Desk desk;
  desk.open(desk.write_project("steps = 60"));
  EXPECT_FALSE(desktop.is_kept_awake());
  desk.press(Qt::Key_R, Qt::ControlModifier);
  wait_until("the lock", [&] { return desktop.is_kept_awake(); });
  desk.click("Pause");
  wait_until("its release", [&] { return !desktop.is_kept_awake(); });
  desk.click("Resume");
  wait_until("the notification", [&] { return !desktop.notifications.isEmpty(); });
  EXPECT_EQ(desktop.notifications, QStringList{"Training has finished"});
  EXPECT_FALSE(desktop.is_kept_awake());
}

TEST(Window, TheDemoButtonCopiesTheDemoAndTrainsIt) {
  Desk desk;
  desk.click("Try the demo");
  desk.wait_for(" of 300");
  EXPECT_TRUE(fs::exists(desk.home / "Halftune/demo/project.toml"));
}

TEST(Window, RemembersItsTheme) {
  Desk desk;
  const QColor dark = colours().window;
  desk.click("Theme");
  desk.close_window();
  apply_theme(Theme::dark);
  desk.open_window();
  EXPECT_GT(colours().window.lightness(), dark.lightness());
}

TEST(Window, EveryPageFitsAndEveryControlHasANameAndTakesTheKeyboard) {
  Desk desk;
  desk.open(desk.write_project());
  desk.train_to_the_end();
  for (const Qt::Key key : {Qt::Key_1, Qt::Key_2, Qt::Key_3, Qt::Key_4, Qt::Key_5, Qt::Key_6, Qt::Key_7}) {
    desk.press(key, Qt::ControlModifier);
    QApplication::processEvents();
    for (const QWidget* widget : desk.window->centralWidget()->findChildren<QWidget*>()) {
      const bool is_control =
          widget->inherits("QPushButton") || widget->inherits("QComboBox") || widget->inherits("QCheckBox");
      if (!widget->isVisible() || !is_control) continue;
      const std::string name = (widget->accessibleName() + widget->property("text").toString()).toStdString();
      EXPECT_NE(name, "");
      EXPECT_NE(widget->focusPolicy() & Qt::TabFocus, 0) << name;
      EXPECT_GE(widget->width(), widget->minimumSizeHint().width()) << name;
      EXPECT_TRUE(
          desk.window->rect().contains(QRect(widget->mapTo(desk.window.get(), QPoint()), widget->size())))
          << name;
    }
  }
}

}  // namespace
}  // namespace halftune
