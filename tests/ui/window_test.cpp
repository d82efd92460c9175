#include <QApplication>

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
