#include <QKeyEvent>

#include "ui/common/text.h"
#include "ui/dataset/example_views.h"

namespace halftune {
namespace {

class SystemField final : public QWidget {
 public:
  SystemField(Studio& studio, const ExampleModel& examples, const ExampleList& list)
      : studio_(studio), examples_(examples), list_(list) {
    message_->setFixedHeight(48);
    message_->setPlaceholderText(
        "Such as: You are a terse assistant. It goes before each conversation that has none of its own.");
    message_->installEventFilter(this);
    setLayout(row({title_, {message_, 1}}, large_gap));
    hide();
    idle_.setSingleShot(true);
    idle_.setInterval(1500);
    connect(&idle_, &QTimer::timeout, this, &SystemField::commit);
    connect(message_, &QPlainTextEdit::textChanged, this, [this] {
      typed_ = true;
      idle_.start();
    });
    connect(&studio, &Studio::about_to_save, this, &SystemField::commit);
    connect(&studio.document, &ProjectDocument::changed, this, &SystemField::refresh);
    connect(&examples, &QAbstractItemModel::modelReset, this, &SystemField::refresh);
    connect(list.selectionModel(), &QItemSelectionModel::currentChanged, this, &SystemField::refresh);
  }

 private:
  void refresh() {
    const std::vector<DatasetSettings>& datasets = studio_.document.settings().datasets;
    if (typed_ || datasets.empty()) return;
    const CheckedText* example =
        list_.currentIndex().isValid() ? &examples_.example(list_.currentIndex().row()) : nullptr;
    if (dataset_ >= datasets.size()) dataset_ = 0;
    for (std::size_t index = 0; example != nullptr && index < datasets.size(); ++index) {
      if (example->path == datasets[index].path || lies_inside(example->path, datasets[index].path))
        dataset_ = index;
    }
    const DatasetSettings& dataset = datasets[dataset_];
    title_->setText("System message" + (datasets.size() > 1 ? "\nof " + to_qt(own_name(dataset.path)) : ""));
    const CheckReport* report = examples_.report();
    const auto is_chat = [](const CheckedText& text) { return text.system.has_value(); };
    setVisible(message_->hasFocus() || !dataset.system.empty() ||
               (report != nullptr && std::ranges::any_of(report->texts, is_chat)));
    if (entered() == dataset.system) return;
    const QSignalBlocker not_typing(message_);
    message_->setPlainText(to_qt(dataset.system));
  }

  std::string entered() const { return message_->toPlainText().trimmed().toStdString(); }

  void commit() {
    idle_.stop();
    if (!std::exchange(typed_, false)) return;
    studio_.document.edit_datasets("the system message", [this](std::vector<DatasetSettings>& datasets) {
      if (dataset_ < datasets.size()) datasets[dataset_].system = entered();
    });
  }

  // Shift+Enter begins a line.
  bool eventFilter(QObject* /*watched*/, QEvent* event) override {
    const auto* press = event->type() == QEvent::KeyPress ? static_cast<QKeyEvent*>(event) : nullptr;
    const bool enters = press != nullptr &&
                        (press->key() == Qt::Key_Return || press->key() == Qt::Key_Enter) &&
                        !press->modifiers().testFlag(Qt::ShiftModifier);
    if (enters || event->type() == QEvent::FocusOut) commit();
    return enters;
  }

  Studio& studio_;
  const ExampleModel& examples_;
  const ExampleList& list_;
  std::size_t dataset_ = 0;
  bool typed_ = false;
  QLabel* title_ = label({}, "strong");
  QPlainTextEdit* message_ = lines_field("System message");
  QTimer idle_;
};

}  // namespace

QWidget* make_system_field(Studio& studio, const ExampleModel& examples, const ExampleList& list) {
  return new SystemField(studio, examples, list);
}

}  // namespace halftune
