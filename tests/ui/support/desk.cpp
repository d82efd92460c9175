#include "tests/ui/support/desk.h"

#include <QAbstractButton>
#include <QAbstractItemModel>
#include <QAbstractItemView>
#include <QApplication>
#include <QComboBox>
#include <QDialog>
#include <QDragEnterEvent>
#include <QDropEvent>
#include <QFileDialog>
#include <QLineEdit>
#include <QMenu>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QProcess>
#include <QSettings>
#include <QStringList>
#include <QTest>
#include <QUrl>
#include <algorithm>

#include "engine/engine.h"
#include "hub/hub_models.h"
#include "tests/ui/support/tiny_language_model.h"
#include "ui/common/text.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

constexpr int patience_milliseconds = 300'000;

QWidget* front_window() {
  QWidget* modal = QApplication::activeModalWidget();
  return modal != nullptr ? modal : QApplication::activeWindow();
}

QString words_on(const QWidget* widget) {
  if (const auto* lines = qobject_cast<const QPlainTextEdit*>(widget)) return lines->toPlainText();
  return widget->property("text").toString();
}

QString all_words() {
  QStringList words;
  for (const QWidget* widget : QApplication::allWidgets()) {
    if (widget->isVisible() && !words_on(widget).isEmpty()) words << words_on(widget);
  }
  return words.join(" | ");
}

void give_focus(QWidget* widget) {
  widget->activateWindow();
  wait_until("the window to be active", [&] { return widget->isActiveWindow(); });
  widget->setFocus();
}

}  // namespace

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  QElapsedTimer waited;
  waited.start();
  while (!condition()) {
    if (waited.hasExpired(patience_milliseconds)) {
      throw std::runtime_error("Waited in vain for " + what + ". In view: " + all_words().toStdString());
    }
    // A look at every widget is costly, so a long wait looks less often.
    QTest::qWait(std::clamp(static_cast<int>(waited.elapsed() / 20), 2, 40));
  }
}

std::string run_headless(const QStringList& arguments) {
  QProcess program;
  program.start(QCoreApplication::applicationDirPath() + "/halftune", arguments);
  wait_until("halftune", [&] { return program.state() == QProcess::NotRunning; });
  if (program.exitCode() != 0) throw std::runtime_error(program.readAllStandardError().toStdString());
  return program.readAllStandardOutput().toStdString();
}

const Engine& shared_engine() {
  static const std::unique_ptr<Engine> engine = make_engine();
  return *engine;
}

Desk::Desk() : download(download_models) {
  qputenv("HOME", home.path().c_str());
  qputenv("XDG_DATA_HOME", (home / "data").c_str());
  qputenv("XDG_CACHE_HOME", (home / "cache").c_str());
  qputenv("HF_HUB_CACHE", (home / "hub").c_str());
  qputenv("HF_HUB_OFFLINE", "1");
  QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, to_qt(home / "config"));
  open_window();
}

Desk::~Desk() {
  window.reset();
  studio.reset();
}

void Desk::open_window() {
  window.reset();
  studio.reset();
  studio =
      std::make_unique<Studio>(shared_engine(), [this](const auto&... arguments) { download(arguments...); });
  window = std::make_unique<MainWindow>(*studio);
  window->resize(1280, 720);
  window->show();
  wait_until("the window", [this] { return window->windowHandle()->isExposed(); });
  give_focus(window.get());
}

void Desk::close_window() const {
  window->close();
  wait_until("the window to close", [this] { return !window->isVisible(); });
}

fs::path Desk::write_project(const std::string& train) const {
  fs::create_directories(home / "robot");
  fs::copy(resource_path("demo/pictures"), home / "robot/pictures",
           fs::copy_options::recursive | fs::copy_options::skip_existing);
  return home.write(
      "robot/project.toml",
      concat(
          "# My robot\n[model]\npath = ", fs::canonical(resource_path("demo/base.safetensors")),
          "\n\n[[dataset]]\npath = \"pictures\"\ntrigger = \"sks\"\n\n",
          "[adapter]\nrank = 4  # small is enough\n\n[train]\n", train,
          "\n\n[preview]\nsteps = 2\nprompts = [\"sks robot\", \"a cat\"]\n\n[output]\nname = \"robot\"\n"));
}

fs::path Desk::write_text_project(const std::string& train) const {
  write_tiny_language_model(home / "tiny-llama");
  home.write("boxes/chats.jsonl", box_chats(20));
  return home.write(
      "boxes/project.toml",
      concat("[model]\npath = \"../tiny-llama\"\n\n[[dataset]]\npath = \"chats.jsonl\"\n\n",
             "[adapter]\nrank = 4\n\n[train]\n", train,
             "\n\n[preview]\nmax_tokens = 12\nprompts = [\"What is in box 1?\", \"Two\\nlines\"]\n\n",
             "[output]\nname = \"boxes\"\n"));
}

void Desk::open(const fs::path& project) const {
  open_and_show_project(*studio, project);
  wait_until("the project",
             [&] { return studio->document.project().file == project && studio->library.listed(); });
}

QWidget* Desk::find_widget(const QString& name, const std::function<bool(QWidget*)>& is_of_kind) const {
  QWidget* found = nullptr;
  wait_until(name.toStdString(), [&] {
    const QWidget* modal = QApplication::activeModalWidget();
    for (QWidget* widget : (modal != nullptr ? modal : window.get())->findChildren<QWidget*>()) {
      if (!widget->isVisible() || !widget->isEnabled() || !is_of_kind(widget)) continue;
      if (widget->accessibleName() == name || widget->property("text") == name) found = widget;
    }
    return found != nullptr;
  });
  return found;
}

bool Desk::shows(const QString& words) const { return window->isVisible() && all_words().contains(words); }

void Desk::wait_for(const QString& words) const {
  wait_until(words.toStdString(), [&] { return shows(words); });
}

void Desk::click(const QString& name) {
  auto* target = find<QAbstractButton>(name);
  // The left edge is inside a check box too.
  QTest::mouseClick(target, Qt::LeftButton, {}, {8, target->height() / 2});
}

void Desk::type(const QString& name, const QString& text) {
  QWidget* field =
      find_widget(name, [](QWidget* one) { return one->testAttribute(Qt::WA_InputMethodEnabled); });
  give_focus(field);
  QTest::keyClick(field, Qt::Key_A, Qt::ControlModifier);
  QTest::keyClick(field, Qt::Key_Backspace);
  QTest::keyClicks(field, text);
}

void Desk::enter(const QString& name, const QString& text) {
  type(name, text);
  press(Qt::Key_Return);
}

void Desk::press(Qt::Key key, Qt::KeyboardModifiers modifiers) const {
  if (front_window() == nullptr) window->activateWindow();
  wait_until("an active window", [] { return front_window() != nullptr; });
  QWidget* focused = front_window()->focusWidget();
  QTest::keyClick(focused != nullptr ? focused : front_window(), key, modifiers);
}

void Desk::pick(const QString& name, const QString& choice) {
  auto* box = find<QComboBox>(name);
  const int wanted = box->findText(choice);
  if (wanted < 0)
    throw std::runtime_error(concat(name.toStdString(), " has no choice ", choice.toStdString()));
  while (box->currentIndex() != wanted)
    QTest::keyClick(box, box->currentIndex() < wanted ? Qt::Key_Down : Qt::Key_Up);
}

void Desk::click_row(const QString& view, int row, Qt::KeyboardModifiers modifiers) {
  auto* list = find<QAbstractItemView>(view);
  wait_until("that row", [&] { return list->model()->rowCount() > row; });
  const QModelIndex index = list->model()->index(row, 0);
  give_focus(list);
  list->scrollTo(index);
  QTest::mouseClick(list->viewport(), Qt::LeftButton, modifiers, list->visualRect(index).center());
}

void Desk::wait_for_rows(const QString& view, int rows) {
  const QAbstractItemModel* model = find<QAbstractItemView>(view)->model();
  wait_until(concat(rows, " rows"), [&] { return model->rowCount() == rows; });
}

void Desk::drop(const QString& name, const fs::path& path) {
  auto* target = find<QWidget>(name);
  QMimeData files;
  files.setUrls({QUrl::fromLocalFile(to_qt(path))});
  QDragEnterEvent arrival(target->rect().center(), Qt::CopyAction, &files, Qt::LeftButton, {});
  QApplication::sendEvent(target, &arrival);
  QDropEvent release(target->rect().center(), Qt::CopyAction, &files, Qt::LeftButton, {});
  QApplication::sendEvent(target, &release);
}

void Desk::choose_in_menu(const QString& entry) {
  const auto menu = [] { return qobject_cast<QMenu*>(QApplication::activePopupWidget()); };
  wait_until("a menu", [&] { return menu() != nullptr; });
  for (QAction* action : menu()->actions()) {
    if (action->text() != entry) continue;
    menu()->setActiveAction(action);
    return QTest::keyClick(menu(), Qt::Key_Return);
  }
  throw std::runtime_error("The menu has no entry " + entry.toStdString());
}

void Desk::answer_file_dialog(const fs::path& path) {
  const auto dialog = [] { return qobject_cast<QFileDialog*>(QApplication::activeModalWidget()); };
  wait_until("a file dialog", [&] { return dialog() != nullptr; });
  dialog()->findChild<QLineEdit*>("fileNameEdit")->setText(to_qt(path));
  static_cast<QDialog*>(dialog())->accept();
  wait_until("the file dialog to close", [&] { return dialog() == nullptr; });
}

void Desk::wait_until_saved() const {
  wait_until("the edits to be saved", [this] {
    return !studio->edits.writer.busy() && !studio->document.has_unsaved_edits() &&
           !studio->library.has_unsaved_edits();
  });
}

void Desk::train_to_the_end() const {
  bool recorded = false;
  const QObject scope;
  QObject::connect(&studio->run, &RunSession::recorded, &scope, [&] { recorded = true; });
  press(Qt::Key_R, Qt::ControlModifier);
  wait_until("the run to end", [&] { return recorded; });
}

}  // namespace halftune
