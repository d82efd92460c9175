#include "ui/common/dialogs.h"

#include <QDesktopServices>
#include <QDir>
#include <QDropEvent>
#include <QEvent>
#include <QFileDialog>
#include <QList>
#include <QMenu>
#include <QMessageBox>
#include <QMimeData>
#include <QObject>
#include <QStyle>
#include <QUrl>
#include <algorithm>

#include "base/model_files.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

QFileDialog* file_dialog(QWidget* parent, const QString& title, QFileDialog::FileMode mode,
                         const PathChosen& chosen) {
  auto* dialog = new QFileDialog(parent, title);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setFileMode(mode);
  QObject::connect(dialog, &QFileDialog::fileSelected, parent,
                   [chosen](const QString& file) { chosen(to_path(file)); });
  return dialog;
}

class DropFilter final : public QObject {
 public:
  DropFilter(QWidget* widget, std::function<void(const fs::path&)> take)
      : QObject(widget), widget_(widget), take_(std::move(take)) {}

 private:
  bool eventFilter(QObject* /*watched*/, QEvent* event) override {
    if (event->type() == QEvent::DragLeave) light_up(false);
    if (event->type() != QEvent::DragEnter && event->type() != QEvent::Drop) return false;
    auto* drop = static_cast<QDropEvent*>(event);
    const QList<QUrl> urls = drop->mimeData()->urls();
    if (urls.isEmpty() || !std::ranges::all_of(urls, &QUrl::isLocalFile)) return false;
    // A file manager would delete what it thinks has been moved.
    drop->setDropAction(Qt::CopyAction);
    drop->accept();
    light_up(event->type() == QEvent::DragEnter);
    if (event->type() != QEvent::Drop) return true;
    for (const QUrl& url : urls) take_(to_path(QDir::cleanPath(url.toLocalFile())));
    return true;
  }

  void light_up(bool lit) {
    widget_->setProperty("dropping", lit);
    widget_->style()->polish(widget_);
    widget_->update();
  }

  QWidget* widget_;
  std::function<void(const fs::path&)> take_;
};

}  // namespace

void ask(QWidget* parent, const QString& question, const QString& detail,
         const std::vector<Choice>& choices) {
  auto* box = new QMessageBox(QMessageBox::NoIcon, "Halftune", {}, QMessageBox::NoButton, parent);
  box->setAttribute(Qt::WA_DeleteOnClose);
  box->setText("<h3>" + question.toHtmlEscaped() + "</h3>" + plain_tooltip(detail));
  for (const Choice& choice : choices) {
    QPushButton* answer = box->addButton(choice.text, QMessageBox::ActionRole);
    if (choice.act) QObject::connect(answer, &QPushButton::clicked, box, choice.act);
    if (box->defaultButton() == nullptr) {
      box->setDefaultButton(answer);
      set_look(answer, "primary");
    }
    if (!choice.act) box->setEscapeButton(answer);
  }
  box->open();
}

void choose_file(QWidget* parent, const QString& title, const QString& filter, const PathChosen& chosen) {
  QFileDialog* dialog = file_dialog(parent, title, QFileDialog::ExistingFile, chosen);
  dialog->setNameFilter(filter);
  dialog->open();
}

void choose_folder(QWidget* parent, const QString& title, const PathChosen& chosen) {
  file_dialog(parent, title, QFileDialog::Directory, chosen)->open();
}

void choose_file_or_folder(QWidget* button, const QString& title, const QString& filter,
                           const PathChosen& chosen) {
  auto* menu = new QMenu(button);
  menu->setAttribute(Qt::WA_DeleteOnClose);
  menu->addAction("A file…", button, [=] { choose_file(button, title, filter, chosen); });
  menu->addAction("A folder…", button, [=] { choose_folder(button, title, chosen); });
  menu->popup(button->mapToGlobal(button->rect().center()));
}

void choose_new_file(QWidget* parent, const QString& title, const fs::path& suggestion,
                     const std::string& extension, const PathChosen& chosen) {
  QFileDialog* dialog = file_dialog(parent, title, QFileDialog::AnyFile, [=](const fs::path& path) {
    // The dialog has asked about replacing the name as typed, not the name with an extension added.
    chosen(path.extension() == extension ? path : first_free_path(path, extension));
  });
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setNameFilter('*' + to_qt(extension));
  dialog->setDefaultSuffix(to_qt(extension));
  dialog->selectFile(to_qt(suggestion));
  dialog->open();
}

void open_outside(const fs::path& path) { QDesktopServices::openUrl(QUrl::fromLocalFile(to_qt(path))); }

fs::path model_path(const fs::path& chosen) {
  const fs::path name = chosen.filename();
  const bool describes_folder = name.string().ends_with("model_index.json") || name == "config.json" ||
                                name == peft_config_name || name == "model.safetensors.index.json";
  return describes_folder ? chosen.parent_path() : chosen;
}

void accept_drops(QWidget* widget, std::function<void(const fs::path&)> take) {
  widget->setAcceptDrops(true);
  widget->installEventFilter(new DropFilter(widget, std::move(take)));
}

}  // namespace halftune
