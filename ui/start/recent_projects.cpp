#include <QListWidget>

#include "project/duplicate.h"
#include "ui/common/context_menu.h"
#include "ui/common/name_dialog.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/start/start_parts.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

constexpr const char* duplicate_topic = "duplicate";

fs::path project_of(const QListWidgetItem* item) { return to_path(item->data(Qt::UserRole).toString()); }

void fill_project_menu(QMenu& menu, Studio& studio, QListWidget* list) {
  const fs::path file = project_of(list->currentItem());
  menu.addAction("Open", [&studio, file] { open_and_show_project(studio, file); });
  menu.addAction("Duplicate…", [&studio, list, file] { ask_and_duplicate_project(studio, list, file); });
  menu.addAction("Open its folder", [file] { open_outside(file.parent_path()); });
  menu.addAction("Copy the path", [file] { copy_to_clipboard(to_qt(file)); });
  menu.addSeparator();
  menu.addAction("Remove from this list", [&studio, file] {
    studio.preferences.forget_project(file);
    Q_EMIT studio.recent_projects_changed();
  });
}

}  // namespace

void ask_and_duplicate_project(Studio& studio, QWidget* parent, const fs::path& file) {
  const auto open = [&studio](const fs::path& copy) {
    studio.open_project(copy, [&studio, copy] {
      Q_EMIT studio.page_wanted(Page::settings);
      studio.notices.post(
          {duplicate_topic, Mood::good, "This is the copy, in " + readable_path(copy.parent_path()) + '.'});
    });
  };
  const auto duplicate = [&studio, file, open](const QString& name) {
    studio.when_saved([&studio, file, open, folder = studio.preferences.projects_folder() / to_path(name)] {
      studio.edits.writer.append([file, folder] { return duplicate_project(file, first_free_path(folder)); },
                                 open,
                                 [&studio](const QString& problem) {
                                   studio.notices.post({.topic = duplicate_topic, .text = problem});
                                 });
    });
  };
  ask_for_name(
      parent, "Duplicate project",
      "The copy has settings and results of its own. It reads the same data, so a caption that you change "
      "in one project changes in both.",
      project_title(file) + "-copy", duplicate);
}

QWidget* make_recent_projects(Studio& studio) {
  auto* list = new QListWidget;
  list->setAccessibleName("Recent projects");
  list->setTextElideMode(Qt::ElideMiddle);
  list->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  list->setCursor(Qt::PointingHandCursor);
  list->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
  list->setMinimumHeight(56);
  QLabel* none = paragraph("Projects that you open will be listed here.", "muted");
  QPushButton* duplicate = icon_button("Duplicate project", "files", [&studio, list] {
    ask_and_duplicate_project(studio, list, project_of(list->item(std::max(0, list->currentRow()))));
  });
  QPushButton* browse =
      button("Open a project…", {}, [&studio, list] { choose_and_open_project(studio, list); });
  set_look(browse, "link");
  QWidget* made =
      card(column({row({label("Recent projects", "heading"), free_space, duplicate, browse}, small_gap),
                   none,
                   {list, 1}},
                  small_gap),
           page_margin);
  const auto fill = [&studio, list, none, duplicate] {
    list->clear();
    for (const fs::path& file : studio.preferences.recent_projects()) {
      auto* item =
          new QListWidgetItem(themed_icon("file-earmark-text", &Colours::muted), project_title(file), list);
      item->setToolTip(plain_tooltip(readable_path(file)));
      item->setData(Qt::UserRole, to_qt(file));
    }
    none->setVisible(list->count() == 0);
    for (QWidget* part : std::initializer_list<QWidget*>{list, duplicate})
      part->setVisible(list->count() > 0);
  };
  const auto open = [&studio](const QListWidgetItem* item) {
    open_and_show_project(studio, project_of(item));
  };
  QObject::connect(list, &QListWidget::itemClicked, list, open);
  QObject::connect(list, &QListWidget::itemActivated, list, open);
  QObject::connect(&studio, &Studio::recent_projects_changed, list, fill);
  add_context_menu(list, [&studio, list](QMenu& menu) { fill_project_menu(menu, studio, list); });
  fill();
  return made;
}

}  // namespace halftune
