#include "ui/common/text.h"
#include "ui/settings/page_parts.h"
#include "ui/settings/settings_form.h"
#include "ui/state/pages.h"

namespace halftune {

QWidget* make_settings_page(Studio& studio, const RunControls& controls) {
  QUndoStack* history = &studio.edits.of_settings;
  auto* place = new ElidedLabel("muted", Qt::ElideMiddle);
  QLineEdit* search = search_field("Search the settings");
  QPushButton* undo = icon_button("Undo", "arrow-counterclockwise", [&studio] { studio.undo(); });
  QPushButton* redo = icon_button("Redo", "arrow-clockwise", [&studio] { studio.redo(); });
  auto* form = new SettingsForm(studio, search);
  QWidget* page = holder(
      page_layout("Settings", place, {undo, redo, make_presets_button(studio), with_width(search, 330)},
                  {{row({{form, 1}, with_width(make_check_panel(studio, controls), 330)}, small_gap), 1}}));

  undo->setEnabled(false);
  redo->setEnabled(false);
  QObject::connect(history, &QUndoStack::canUndoChanged, undo, &QWidget::setEnabled);
  QObject::connect(history, &QUndoStack::canRedoChanged, redo, &QWidget::setEnabled);
  QObject::connect(history, &QUndoStack::undoTextChanged, undo,
                   [undo](const QString& edit) { undo->setToolTip(plain_tooltip("Undo " + edit)); });
  QObject::connect(history, &QUndoStack::redoTextChanged, redo,
                   [redo](const QString& edit) { redo->setToolTip(plain_tooltip("Redo " + edit)); });
  QObject::connect(&studio, &Studio::settings_restored, form, &SettingsForm::mark);
  QObject::connect(&studio.document, &ProjectDocument::opened, place, [&studio, place] {
    place->set_text("Saved as you edit, in " + readable_path(studio.document.project().file));
  });
  QObject::connect(&studio, &Studio::setting_wanted, page, [&studio, form](const QString& key) {
    Q_EMIT studio.page_wanted(Page::settings);
    form->reveal(key);
  });
  return page;
}

}  // namespace halftune
