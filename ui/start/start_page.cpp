#include <QPixmap>

#include "ui/common/dialogs.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/start/new_project_form.h"
#include "ui/start/start_parts.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

QWidget* demo_card(Studio& studio) {
  QLabel* robot = label();
  robot->setPixmap(QPixmap(to_qt(resource_path("demo/pictures/01-meadow.png"))));
  robot->setScaledContents(true);
  robot->setFixedSize(64, 64);
  QPushButton* open = button("Try the demo", "play-fill", [&studio] { studio.open_demo(Medium::images); });
  QPushButton* open_text =
      button("Try the text demo", "chat-left-text", [&studio] { studio.open_demo(Medium::text); });
  QLabel* invitation = paragraph(
      "Watch a tiny model learn this robot, in a minute or two. Or teach a chat model to talk like a ship's "
      "cook, "
      "which downloads 270 MB.",
      "small");
  return card(column({row({robot, {column({label("New to this?", "heading"), invitation, free_space}, 2), 1}},
                          large_gap),
                      row({{open, 1}, {open_text, 1}})}),
              page_margin);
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

QWidget* make_start_page(Studio& studio, const RunControls& controls) {
  auto* form = new NewProjectForm(studio);
  QWidget* side = with_width(
      holder(column({{form->models(), 3}, {make_recent_projects(studio), 1}, demo_card(studio)}, large_gap)),
      372);
  QLayout* title =
      column({label("Halftune", "hero"),
              label("Teach an image or language model something of your own.", "muted"), free_space},
             0);
  QWidget* top = holder(row({title, free_space, {make_stopped_run(studio, controls), 4}}, page_margin));
  // So that the page does not jump when the stopped run has been found.
  top->setFixedHeight(70);
  QWidget* content = holder(column({top, {row({{form, 1}, side}, large_gap), 1}}, large_gap));
  content->setMaximumSize(1200, 720);
  QWidget* page = scrolling(
      padded(column({free_space, {row({free_space, {content, 1000}, free_space}, 0), 1000}, free_space}, 0),
             page_margin));
  accept_drops(page, [form](const fs::path& path) { form->take_dropped(path); });
  return page;
}

}  // namespace halftune
