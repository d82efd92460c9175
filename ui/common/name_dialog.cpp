#include "ui/common/name_dialog.h"

#include <QDialog>
#include <QRegularExpressionValidator>

#include "ui/common/widgets.h"

namespace halftune {

QValidator* file_name_validator(QObject* parent) {
  return new QRegularExpressionValidator(QRegularExpression(R"([^./\\<>:"|?*][^/\\<>:"|?*]{0,60})"), parent);
}

void ask_for_name(QWidget* parent, const QString& title, const QString& explanation,
                  const QString& suggestion, const std::function<void(const QString&)>& chosen) {
  auto* dialog = new QDialog(parent);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setWindowTitle(title);
  QLineEdit* name = text_field("Name");
  name->setValidator(file_name_validator(name));
  name->setText(suggestion);
  name->selectAll();
  QPushButton* accept = primary_button(title, {}, [dialog, name, chosen] {
    dialog->accept();
    chosen(name->text().trimmed());
  });
  const auto follow_name = [name, accept] {
    accept->setEnabled(name->hasAcceptableInput() && !name->text().trimmed().isEmpty());
  };
  QObject::connect(name, &QLineEdit::textChanged, accept, follow_name);
  follow_name();
  dialog->setLayout(
      padded(column({with_width(paragraph(explanation), 400), name,
                     row({free_space, accept, button("Cancel", {}, [dialog] { dialog->reject(); })})},
                    large_gap),
             page_margin));
  accept->setDefault(true);
  name->setFocus();
  dialog->open();
}

}  // namespace halftune
