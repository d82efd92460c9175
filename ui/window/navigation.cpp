#include "ui/window/navigation.h"

#include <QKeySequence>
#include <QToolButton>

#include "ui/common/layout.h"
#include "ui/common/widgets.h"
#include "ui/training/rail_progress.h"

namespace halftune {
namespace {

QToolButton* rail_button(QAction* action) {
  auto* made = new QToolButton;
  made->setDefaultAction(action);
  made->setToolButtonStyle(Qt::ToolButtonTextUnderIcon);
  made->setIconSize({20, 20});
  made->setFixedSize(68, 54);
  made->setFocusPolicy(Qt::TabFocus);
  return made;
}

}  // namespace

Navigation::Navigation(Studio& studio, QObject* parent) : QActionGroup(parent), studio_(studio) {
  for (const auto& [name, icon] : {std::pair{"Start", "house"},
                                   {"Dataset", "images"},
                                   {"Settings", "sliders"},
                                   {"Training", "graph-down"},
                                   {"Results", "image"},
                                   {"History", "clock-history"},
                                   {"Queue", "list-task"}}) {
    const auto page = static_cast<Page>(actions().size());
    QAction* action = addAction(themed_icon(icon), name);
    action->setCheckable(true);
    action->setIconVisibleInMenu(false);
    action->setShortcut(QKeySequence(QString("Ctrl+%1").arg(actions().size())));
    action->setToolTip(action->text() + " (" + action->shortcut().toString(QKeySequence::NativeText) + ')');
    connect(action, &QAction::triggered, this, [&studio, page] { Q_EMIT studio.page_wanted(page); });
  }
  connect(&studio.document, &ProjectDocument::opened, this, &Navigation::enable_pages);
  connect(&studio.run, &RunSession::replaced, this, &Navigation::enable_pages);
  connect(&studio.queue, &QueueWatch::changed, this, &Navigation::enable_pages);
  connect(&studio.document, &ProjectDocument::medium_changed, this, [this] {
    const bool text = studio_.document.medium() == Medium::text;
    action_of(Page::dataset)->setIcon(themed_icon(text ? "card-text" : "images"));
    action_of(Page::previews)->setIcon(themed_icon(text ? "chat-left-text" : "image"));
  });
  enable_pages();
}

void Navigation::enable_pages() const {
  const bool open = studio_.document.is_open();
  for (const Page page : {Page::dataset, Page::settings}) action_of(page)->setEnabled(open);
  for (const Page page : {Page::training, Page::previews})
    action_of(page)->setEnabled(open || studio_.run.log().exists() ||
                                (page == Page::training && studio_.job_out_of_view() != nullptr));
}

QWidget* Navigation::make_rail(const QList<QAction*>& further) const {
  QBoxLayout* buttons = column({}, 2);
  for (QAction* action : actions()) buttons->addWidget(rail_button(action));
  buttons->addWidget(new RailProgress(studio_));
  buttons->addStretch(1);
  for (QAction* action : further) buttons->addWidget(rail_button(action));
  auto* rail = new QFrame;
  rail->setLayout(padded(buttons, 6));
  set_look(rail, "rail");
  return rail;
}

}  // namespace halftune
