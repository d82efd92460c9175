#include "ui/start/tile.h"

#include "ui/common/layout.h"

namespace halftune {

Tile::Tile(const QString& icon, const QString& title, const QString& detail)
    : icon_name_(icon),
      icon_(new IconLabel(icon, &Colours::accent, 26)),
      detail_(paragraph(detail, "small")) {
  set_look(this, "tile");
  setAccessibleName(title);
  setAccessibleDescription(detail);
  setCursor(Qt::PointingHandCursor);
  setFocusPolicy(Qt::TabFocus);
  setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Expanding);
  title_->setText(title);
  for (QWidget* part : std::initializer_list<QWidget*>{icon_, title_, detail_}) {
    part->setAttribute(Qt::WA_TransparentForMouseEvents);
  }
  setLayout(
      padded(row({icon_, {column({free_space, title_, detail_, free_space}, 2), 1}}, large_gap), large_gap));
}

void Tile::show_choice(const QString& title, const QString& detail, bool accepted) {
  title_->setText(title);
  detail_->setText(detail);
  setAccessibleDescription(title + ": " + detail);
  icon_->set_icon(accepted ? "check-circle-fill" : icon_name_, accepted ? &Colours::good : &Colours::muted);
}

}  // namespace halftune
