#include <QKeySequence>
#include <QLineEdit>
#include <QMenu>
#include <QMenuBar>

#include "ui/common/theme.h"
#include "ui/start/start_parts.h"
#include "ui/state/pages.h"
#include "ui/window/manual.h"
#include "ui/window/navigation.h"

namespace halftune {
namespace {

void add_file_menu(QMenu* menu, QMainWindow& window, Studio& studio) {
  menu->addAction("&New project", QKeySequence::New, [&studio] { Q_EMIT studio.page_wanted(Page::start); });
  menu->addAction("&Open a project…", QKeySequence::Open, [&] { choose_and_open_project(studio, &window); });
  menu->addAction("&Import…", [&] { choose_and_import(studio, &window); });
  const QList<QAction*> of_project{
      menu->addAction("&Save", QKeySequence::Save, [&studio] { studio.when_saved([] {}); }),
      menu->addAction("&Duplicate project…",
                      [&] { ask_and_duplicate_project(studio, &window, studio.document.project().file); }),
      menu->addAction("Open the project's &folder",
                      [&studio] { open_outside(studio.document.project().file.parent_path()); }),
      menu->addAction("&Look for changed files", QKeySequence(Qt::Key_F5),
                      [&studio] { studio.look_again(); })};
  for (QAction* action : of_project) {
    action->setEnabled(false);
    QObject::connect(&studio.document, &ProjectDocument::opened, action,
                     [action] { action->setEnabled(true); });
  }
  menu->addSeparator();
  menu->addAction("&Quit", QKeySequence("Ctrl+Q"), &window, &QWidget::close);
}

void add_edit_menu(QMenu* menu, QMainWindow& window, Studio& studio) {
  QAction* undo = studio.edits.in_view.createUndoAction(menu, "&Undo");
  QAction* redo = studio.edits.in_view.createRedoAction(menu, "&Redo");
  for (QAction* action : {undo, redo}) QObject::disconnect(action, &QAction::triggered, nullptr, nullptr);
  QObject::connect(undo, &QAction::triggered, &studio, &Studio::undo);
  QObject::connect(redo, &QAction::triggered, &studio, &Studio::redo);
  undo->setShortcuts(QKeySequence::Undo);
  redo->setShortcuts(QKeySequence::Redo);
  menu->addActions({undo, redo});
  menu->addAction("&Find", QKeySequence::Find, [&window] {
    for (QLineEdit* field : window.findChildren<QLineEdit*>("search")) {
      if (field->isVisible()) field->setFocus(Qt::ShortcutFocusReason);
    }
  });
}

}  // namespace

void add_menus(QMainWindow& window, Studio& studio, const RunControls& controls, const Navigation& navigation,
               const QList<QAction*>& views) {
  QMenuBar* bar = window.menuBar();
  add_file_menu(bar->addMenu("&File"), window, studio);
  add_edit_menu(bar->addMenu("&Edit"), window, studio);
  bar->addMenu("&Run")->addActions(
      {controls.start, controls.resume, controls.pause, controls.stop, controls.save, controls.preview});
  QMenu* view = bar->addMenu("&View");
  view->addActions(navigation.actions());
  view->addSeparator();
  view->addActions(views);
  fill_help_menu(bar->addMenu("&Help"), &window);
}

QAction* make_theme_action(Preferences& preferences, QObject* parent) {
  auto* action = new QAction(themed_icon("circle-half"), "Switch between dark and light", parent);
  action->setIconText("Theme");
  action->setToolTip(action->text());
  action->setIconVisibleInMenu(false);
  QObject::connect(action, &QAction::triggered, action, [&preferences] {
    apply_theme(current_theme() == Theme::dark ? Theme::light : Theme::dark);
    preferences.set_theme(current_theme());
  });
  return action;
}

}  // namespace halftune
