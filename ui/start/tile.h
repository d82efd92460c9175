#pragma once

#include "ui/common/widgets.h"

namespace halftune {

struct Invitation {
  QString icon;  // may be empty
  QString title;
  QString detail;
};

// A large button: an icon, a title and a line or two beneath.
class Tile final : public QPushButton {
 public:
  explicit Tile(const Invitation& invitation = {});

  // It is shown whenever no choice is.
  void invite(const Invitation& invitation);
  void show_choice(const QString& title, const QString& detail, bool accepted);
  void forget_choice();

 private:
  Invitation invitation_;
  bool shows_choice_ = false;
  IconLabel* icon_ = new IconLabel({}, &Colours::accent, 26);
  ElidedLabel* title_ = new ElidedLabel("strong", Qt::ElideMiddle);
  QLabel* detail_ = paragraph({}, "small");
};

}  // namespace halftune
