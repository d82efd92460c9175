#pragma once

#include <QColor>
#include <QIcon>
#include <QString>
#include <array>

namespace halftune {

enum class Theme { dark, light };

struct Colours {
  QColor window, rail, card, field, border, hover, selection;
  QColor text, muted, disabled, accent, on_accent, good, warning, error;
  QColor trained;  // behind the tokens that a language model learns
  std::array<QColor, 6> curves;
};

using ColourRole = QColor Colours::*;

// The theme belongs to the whole application. Widgets that paint themselves read colours() as they paint.
void apply_theme(Theme theme);
Theme current_theme();
const Colours& colours();

// One of Bootstrap Icons, which follows the theme.
QIcon themed_icon(const QString& name, ColourRole role = &Colours::text);

}  // namespace halftune
