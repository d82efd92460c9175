#pragma once

#include <QAction>
#include <QActionGroup>
#include <QList>
#include <QMainWindow>

#include "ui/state/run_controls.h"
#include "ui/state/studio.h"

namespace halftune {

// An action for each page, enabled while the page has something to show.
class Navigation final : public QActionGroup {
 public:
  Navigation(Studio& studio, QObject* parent);

  QAction* action_of(Page page) const { return actions().at(static_cast<int>(page)); }

  // The pages, and the further actions at the bottom.
  QWidget* make_rail(const QList<QAction*>& further) const;

 private:
  void enable_pages() const;

  Studio& studio_;
};

// `views` follow the pages in the View menu.
void add_menus(QMainWindow& window, Studio& studio, const RunControls& controls, const Navigation& navigation,
               const QList<QAction*>& views);

QAction* make_theme_action(Preferences& preferences, QObject* parent);

}  // namespace halftune
