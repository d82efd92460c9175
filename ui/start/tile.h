#pragma once

#include "ui/common/widgets.h"

namespace halftune {

// A large button: an icon, a title and a line or two beneath.
class Tile final : public QPushButton {
 public:
  Tile(const QString& icon, const QString& title, const QString& detail);

  // In place of the invitation that it was made with.
  void show_choice(const QString& title, const QString& detail, bool accepted);

 private:
  QString icon_name_;
  IconLabel* icon_;
  ElidedLabel* title_ = new ElidedLabel("strong", Qt::ElideMiddle);
  QLabel* detail_;
};

}  // namespace halftune
