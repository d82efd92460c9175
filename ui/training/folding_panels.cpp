#include "ui/training/folding_panels.h"

namespace halftune {

FoldingPanels::FoldingPanels(Preferences& preferences, std::function<void()> unfolded)
    : preferences_(preferences), unfolded_(std::move(unfolded)) {
  grid_->setContentsMargins({});
  grid_->setSpacing(gap);
  grid_->setColumnStretch(0, 1);
  grid_->setColumnStretch(1, 1);
  setWidget(holder(grid_));
  widget()->setAutoFillBackground(false);
  setWidgetResizable(true);
  setFrameShape(QFrame::NoFrame);
  setFocusPolicy(Qt::NoFocus);
}

QPushButton* FoldingPanels::add_group(const QString& name, const std::vector<QWidget*>& panels,
                                      int least_height, bool starts_folded) {
  QPushButton* toggle = button(name, {}, {});
  set_look(toggle, "fold");
  toggle->setAccessibleName(name + " panel");
  toggle->setCheckable(true);
  const QVariant folded = preferences_.remembered(qUtf8Printable("folded/" + name));
  toggle->setChecked(!(folded.isValid() ? folded.toBool() : starts_folded));
  connect(toggle, &QPushButton::toggled, this, [this, name](bool open) {
    preferences_.remember(qUtf8Printable("folded/" + name), !open);
    arrange();
    if (open) unfolded_();
  });
  for (QWidget* panel : panels) {
    panel->setParent(widget());
    // It takes its share, whatever it would like.
    panel->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    panel->setMinimumHeight(least_height);
  }
  groups_.push_back({toggle, panels, least_height});
  arrange();
  return toggle;
}

void FoldingPanels::set_applies(QWidget* panel, bool applies) {
  if (applies ? absent_.erase(panel) > 0 : absent_.insert(panel).second) arrange();
}

void FoldingPanels::arrange() {
  for (int line = 0; line < grid_->rowCount(); ++line) grid_->setRowStretch(line, 0);
  int line = 0;
  for (const auto& [toggle, panels, least_height] : groups_) {
    toggle->setIcon(themed_icon(toggle->isChecked() ? "chevron-down" : "chevron-right"));
    std::vector<QWidget*> shown;
    for (QWidget* panel : panels) {
      grid_->removeWidget(panel);
      panel->setVisible(toggle->isChecked() && !absent_.contains(panel));
      if (!panel->isHidden()) shown.push_back(panel);
    }
    for (std::size_t first = 0; first < shown.size(); first += 2, ++line) {
      const bool alone = first + 1 == shown.size();
      grid_->addWidget(shown[first], line, 0, 1, alone ? 2 : 1);
      if (!alone) grid_->addWidget(shown[first + 1], line, 1);
      grid_->setRowStretch(line, least_height);
    }
  }
  if (parentWidget() != nullptr) setVisible(line > 0);
}

}  // namespace halftune
