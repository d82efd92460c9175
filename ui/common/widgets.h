#pragma once

#include <QAction>
#include <QComboBox>
#include <QEvent>
#include <QLabel>
#include <QLineEdit>
#include <QObject>
#include <QPaintEvent>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QStackedWidget>
#include <QStringList>
#include <QTreeWidget>
#include <QWidget>
#include <functional>

#include "ui/common/layout.h"
#include "ui/common/theme.h"

// A "look" is a name that resources/studio/style.qss knows. Text is always plain, never markup.
namespace halftune {

void set_look(QWidget* widget, const char* look);

QLabel* label(const QString& text = {}, const char* look = "");
QLabel* paragraph(const QString& text = {}, const char* look = "");
void show_unless_empty(QLabel* target, const QString& text);

QPushButton* button(const QString& text, const QString& icon, const std::function<void()>& on_click);
QPushButton* primary_button(const QString& text, const QString& icon, const std::function<void()>& on_click);
QPushButton* icon_button(const QString& name, const QString& icon, const std::function<void()>& on_click);

// Follows the action's text, state and visibility.
QPushButton* action_button(QAction* action);
QPushButton* primary_action_button(QAction* action, const QString& icon);

// `name` is what a screen reader says.
QLineEdit* text_field(const QString& name, const QString& placeholder = {});
QLineEdit* search_field(const QString& name);
QComboBox* choice_field(const QString& name);
QPlainTextEdit* lines_field(const QString& name);
QTreeWidget* table_view(const QString& name, const QStringList& columns);
void set_up_table(QTreeView* table, const QString& name);
void set_up_table(QTreeWidget* table, const QString& name, const QStringList& columns);

// Takes no room of its own across, and shortens its text to fit.
class ElidedLabel final : public QLabel {
 public:
  explicit ElidedLabel(const char* look = "", Qt::TextElideMode mode = Qt::ElideRight);
  void set_text(const QString& text);

 private:
  void paintEvent(QPaintEvent* event) override;

  Qt::TextElideMode mode_;
};

class IconLabel final : public QWidget {
 public:
  IconLabel(const QString& icon, ColourRole role, int side);
  void set_icon(const QString& icon, ColourRole role);

 private:
  void paintEvent(QPaintEvent* event) override;

  QIcon icon_;
};

// A page's title over its `subtitle`, with the `controls` beside them and the `body` below.
QLayout* page_layout(const QString& title, QWidget* subtitle, std::initializer_list<QWidget*> controls,
                     std::initializer_list<Part> body);

// For a run or a job, by the name of its status.
QIcon status_icon(const std::string& status);

// An icon beside a wrapped text.
QWidget* remark(const QString& icon, ColourRole role, const QString& text);

// Whenever the container is given the keyboard, that part takes it. With a focus proxy, Tab would jump there
// too, past whatever comes before it.
void pass_focus(QWidget* container, QWidget* part);

// Shows its content, or else says why there is none and what to do.
class Placeholder final : public QStackedWidget {
 public:
  Placeholder(QWidget* content, const QString& icon, QWidget* way_forward = nullptr);
  // The part of the content that takes the keyboard, whenever it is in view.
  void lead_focus_to(QWidget* part) { focus_ = part; }
  void show_content();
  void show_message(const QString& title, const QString& explanation);

 private:
  QLabel* title_ = label({}, "heading");
  QLabel* explanation_ = paragraph({}, "muted");
  QWidget* focus_ = nullptr;
};

// Redraws a widget's contents only while it can be seen, and catches up when it appears.
class WhenVisible final : public QObject {
 public:
  WhenVisible(QWidget* widget, std::function<void()> refresh);
  void request();

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;

  QWidget* widget_;
  std::function<void()> refresh_;
  bool stale_ = true;
};

}  // namespace halftune
