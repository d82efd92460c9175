#pragma once

#include <QMenu>
#include <QPushButton>

namespace halftune {

// An entry for each button that is in view, which says and does the same.
inline void add_buttons_to(QMenu& menu, std::initializer_list<QPushButton*> buttons) {
  for (QPushButton* one : buttons) {
    if (!one->isVisible()) continue;
    const QString text = one->text().isEmpty() ? one->accessibleName() : one->text();
    menu.addAction(text, one, &QPushButton::click)->setEnabled(one->isEnabled());
  }
}

}  // namespace halftune
