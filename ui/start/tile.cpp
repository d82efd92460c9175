#include "ui/start/tile.h"

#include "ui/common/layout.h"

namespace halftune {

Tile::Tile(const Invitation& invitation) {
  set_look(this, "tile");
  setCursor(Qt::PointingHandCursor);
  setFocusPolicy(Qt::TabFocus);
  setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Expanding);
  for (QWidget* part : std::initializer_list<QWidget*>{icon_, title_, detail_}) {
    part->setAttribute(Qt::WA_TransparentForMouseEvents);
  }
  setLayout(row({icon_, {column({free_space, title_, detail_, free_space}, 2), 1}}, large_gap));
  layout()->setContentsMargins(large_gap, small_gap, large_gap, small_gap);
  invite(invitation);
}

void Tile::invite(const Invitation& invitation) {
  invitation_ = invitation;
  setAccessibleName(invitation.title);
  icon_->setVisible(!invitation.icon.isEmpty());
  if (!shows_choice_) forget_choice();
}

void Tile::forget_choice() {
  shows_choice_ = false;
  title_->setText(invitation_.title);
  detail_->setText(invitation_.detail);
  setAccessibleDescription(invitation_.detail);
  icon_->set_icon(invitation_.icon, &Colours::accent);
}

void Tile::show_choice(const QString& title, const QString& detail, bool accepted) {
  shows_choice_ = true;
  title_->setText(title);
  detail_->setText(detail);
  setAccessibleDescription(title + ": " + detail);
  icon_->set_icon(accepted ? "check-circle-fill" : invitation_.icon,
                  accepted ? &Colours::good : &Colours::muted);
}

}  // namespace halftune
