#include "ui/previews/merge_dialog.h"

#include <QDialog>
#include <QDoubleSpinBox>

#include "run/check_totals.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {

void choose_merge_strength(QWidget* parent, const Settings& settings, std::int64_t step, double strength,
                           const std::function<void(double)>& chosen) {
  auto* dialog = new QDialog(parent);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setWindowTitle("Merge");
  auto* field = new QDoubleSpinBox;
  field->setAccessibleName("Strength to merge at");
  field->setRange(-4, 4);
  field->setSingleStep(0.1);
  field->setButtonSymbols(QAbstractSpinBox::NoButtons);
  field->setValue(strength);
  QPushButton* next = primary_button("Choose where…", {}, [dialog] { dialog->accept(); });
  next->setDefault(true);
  const QString explanation = "This writes a new copy of " + to_qt(own_name(settings.model.path)) +
                              " with the " + to_qt(result_title(settings)) +
                              " built in. It is at least as large as the model, which stays as it is.";
  dialog->setLayout(padded(column({label("Merge step " + readable_count(step) + " into the model", "heading"),
                                   paragraph(explanation, "muted"),
                                   row({label("Strength"), with_width(field, 72), free_space,
                                        button("Cancel", {}, [dialog] { dialog->reject(); }), next})},
                                  large_gap),
                           page_margin));
  dialog->setMinimumWidth(440);
  QObject::connect(dialog, &QDialog::accepted, parent, [field, chosen] {
    field->interpretText();
    chosen(field->value());
  });
  dialog->open();
}

}  // namespace halftune
