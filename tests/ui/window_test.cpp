#include <QApplication>
#include <QFileDialog>
#include <QImage>
#include <QScreen>
#include <QStringList>

#include "tests/ui/support/desk.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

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

TEST(Window, LeavesRoomOnTheScreenForItsTitleBar) {
  Desk desk;
  const QRect screen = desk.window->screen()->availableGeometry();
  for (const bool remembered : {false, true}) {
    if (remembered) {
      desk.window->resize(screen.size() * 1.5);
      desk.close_window();
    }
    const MainWindow next(*desk.studio);
    EXPECT_TRUE(screen.contains(next.geometry().marginsAdded({4, 40, 4, 4}))) << remembered;
  }
}

TEST(Window, EnterPressesTheButtonThatHasTheKeyboard) {
  Desk desk;
  desk.find<QAbstractButton>("Choose a model")->setFocus(Qt::TabFocusReason);
  desk.press(Qt::Key_Return);
  EXPECT_NE(qobject_cast<QFileDialog*>(QApplication::activeModalWidget()), nullptr);
}

// Returns the names of the stops at which nothing on the screen shows where the keyboard is.
QStringList unseen_tab_stops(const Desk& desk) {
  QStringList unseen;
  std::set<const QWidget*> visited;
  for (desk.press(Qt::Key_Tab); visited.insert(QApplication::focusWidget()).second; desk.press(Qt::Key_Tab)) {
    QWidget* stop = QApplication::focusWidget();
    const QRect around =
        QRect(stop->mapTo(desk.window.get(), QPoint()), stop->size()).marginsAdded({12, 12, 12, 12});
    const QImage with_focus = desk.window->grab(around).toImage();
    stop->clearFocus();
    if (with_focus == desk.window->grab(around).toImage())
      unseen << stop->metaObject()->className() + (' ' + stop->accessibleName()) +
                    stop->property("text").toString();
    stop->setFocus(Qt::OtherFocusReason);
  }
  if (visited.size() < 10) unseen << "Tab is trapped";
  return unseen;
}

TEST(Window, EveryPageFitsAndEveryControlHasANameAndVisiblyTakesTheKeyboard) {
  Desk desk;
  desk.open(desk.write_project());
  desk.train_to_the_end();
  desk.keyboard_only = true;
  for (const Qt::Key key : {Qt::Key_1, Qt::Key_2, Qt::Key_3, Qt::Key_4, Qt::Key_5, Qt::Key_6, Qt::Key_7}) {
    desk.press(key, Qt::ControlModifier);
    QApplication::processEvents();
    for (QWidget* widget : desk.window->centralWidget()->findChildren<QWidget*>()) {
      const bool is_control =
          widget->inherits("QPushButton") || widget->inherits("QComboBox") || widget->inherits("QCheckBox");
      if (!widget->isVisible() || !is_control) continue;
      const std::string name = (widget->accessibleName() + widget->property("text").toString()).toStdString();
      EXPECT_NE(name, "");
      EXPECT_GE(widget->width(), widget->minimumSizeHint().width()) << name;
      // One that has to be scrolled to comes into view with the keyboard.
      if (widget->isEnabled()) desk.focus(widget);
      const QRect place(widget->mapTo(desk.window.get(), QPoint()), widget->size());
      EXPECT_TRUE(desk.window->rect().contains(place)) << name;
    }
    EXPECT_EQ(unseen_tab_stops(desk).join(", ").toStdString(), "") << "on page " << key - Qt::Key_0;
  }
}

}  // namespace
}  // namespace halftune
