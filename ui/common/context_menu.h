#pragma once

#include <QMenu>
#include <QString>
#include <functional>

namespace halftune {

// A right click, the Menu key or Shift+F10 opens a menu that `fill` has just filled, unless it is left empty.
// In a list or a table, the row that was clicked is by then current and selected, and empty space has no
// menu.
void add_context_menu(QWidget* widget, std::function<void(QMenu&)> fill);

// For a user's own words in a menu or on a button, where & would mark a shortcut.
inline QString without_mnemonic(QString text) { return text.replace('&', "&&"); }

void copy_to_clipboard(const QString& text);

}  // namespace halftune
