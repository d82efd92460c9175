#pragma once

#include <QGridLayout>
#include <set>

#include "ui/common/widgets.h"
#include "ui/state/preferences.h"

namespace halftune {

// Panels, two to a row, in groups that fold away. The window remembers which are folded.
class FoldingPanels final : public QScrollArea {
 public:
  // `unfolded` is called when panels come back into view.
  FoldingPanels(Preferences& preferences, std::function<void()> unfolded);

  // Returns the button that folds the group.
  QPushButton* add_group(const QString& name, const std::vector<QWidget*>& panels, int least_height,
                         bool starts_folded = false);
  // For a panel that only some runs have.
  void set_applies(QWidget* panel, bool applies);

 private:
  struct Group {
    QPushButton* toggle;
    std::vector<QWidget*> panels;
    int least_height;
  };

  void arrange();

  Preferences& preferences_;
  std::function<void()> unfolded_;
  QGridLayout* grid_ = new QGridLayout;
  std::vector<Group> groups_;
  std::set<QWidget*> absent_;
};

}  // namespace halftune
