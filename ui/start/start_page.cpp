#include <QListWidget>
#include <QPixmap>

#include "ui/common/dialogs.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/start/new_project_form.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

QWidget* demo_card(Studio& studio) {
  QBoxLayout* images = row({}, 6);
  for (const char* name : {"01-meadow", "02-beach", "03-night", "04-snow"}) {
    QLabel* image = label();
    image->setPixmap(QPixmap(to_qt(resource_path("demo")) + "/pictures/" + name + ".png"));
    image->setScaledContents(true);
    image->setFixedSize(68, 68);
    images->addWidget(image);
  }
  QPushButton* open = button("Try the demo", "play-fill", [&studio] { studio.open_demo(Medium::images); });
  QPushButton* open_text =
      button("Try the text demo", "chat-left-text", [&studio] { studio.open_demo(Medium::text); });
  return card(
      column(
          {label("New to this?", "heading"), images,
           paragraph("Watch a tiny model learn this robot. It takes a minute or two, and needs no download.",
                     "muted"),
           open, paragraph("Or teach a chat model to talk like a ship's cook. It downloads 270 MB.", "muted"),
           open_text},
          large_gap),
      20);
}

QWidget* recent_card(Studio& studio) {
  auto* list = new QListWidget;
  list->setAccessibleName("Recent projects");
  list->setTextElideMode(Qt::ElideMiddle);
  list->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  list->setCursor(Qt::PointingHandCursor);
  list->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Ignored);
  list->setMinimumHeight(60);
  QLabel* none = paragraph("Projects that you open will be listed here.", "muted");
  QWidget* made = card(column({label("Recent projects", "heading"),
                               none,
                               {list, 1},
                               button("Open a project…", "folder2-open",
                                      [&studio, list] { choose_and_open_project(studio, list); })}),
                       20);
  const auto fill = [&studio, list, none] {
    list->clear();
    for (const fs::path& file : studio.preferences.recent_projects()) {
      auto* item =
          new QListWidgetItem(themed_icon("file-earmark-text", &Colours::muted), project_title(file), list);
      item->setToolTip(plain_tooltip(readable_path(file)));
      item->setData(Qt::UserRole, to_qt(file));
    }
    none->setVisible(list->count() == 0);
  };
  const auto open = [&studio](const QListWidgetItem* item) {
    open_and_show_project(studio, to_path(item->data(Qt::UserRole).toString()));
  };
  QObject::connect(list, &QListWidget::itemClicked, list, open);
  QObject::connect(list, &QListWidget::itemActivated, list, open);
  QObject::connect(&studio, &Studio::recent_projects_changed, list, fill);
  fill();
  return made;
}

}  // namespace

void open_and_show_project(Studio& studio, const fs::path& path) {
  studio.open_project(path, [&studio] {
    const bool has_run = studio.run.log().exists() && !studio.run.active();
    Q_EMIT studio.page_wanted(has_run ? Page::training : Page::dataset);
  });
}

void choose_and_open_project(Studio& studio, QWidget* parent) {
  choose_file(parent, "Open a project", project_filter,
              [&studio](const fs::path& path) { open_and_show_project(studio, path); });
}

QWidget* make_start_page(Studio& studio, const RunControls& /*controls*/) {
  auto* form = new NewProjectForm(studio);
  QWidget* side = with_width(holder(column({demo_card(studio), {recent_card(studio), 1}}, page_margin)), 332);
  QWidget* content =
      holder(column({column({label("Halftune", "hero"),
                             label("Teach an image or language model something of your own.", "muted")},
                            0),
                     {row({{form, 1}, side}, page_margin), 1}},
                    20));
  content->setMaximumSize(1120, 640);
  QWidget* page = scrolling(
      padded(column({free_space, {row({free_space, {content, 1000}, free_space}, 0), 1000}, free_space}, 0),
             page_margin));
  accept_drops(page, [form](const fs::path& path) { form->take_dropped(path); });
  return page;
}

}  // namespace halftune
