#include "tests/ui/support/desk.h"

#include <QAbstractButton>
#include <QAbstractItemModel>
#include <QAbstractItemView>
#include <QApplication>
#include <QButtonGroup>
#include <QComboBox>
#include <QDialog>
#include <QDragEnterEvent>
#include <QDropEvent>
#include <QFileDialog>
#include <QLineEdit>
#include <QListView>
#include <QMenu>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QProcess>
#include <QSettings>
#include <QStringList>
#include <QTest>
#include <QTextEdit>
#include <QTreeWidget>
#include <QUrl>
#include <algorithm>

#include "engine/engine.h"
#include "hub/hub_models.h"
#include "tests/ui/support/tiny_language_model.h"
#include "ui/common/text.h"
#include "ui/common/theme.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

QWidget* front_window() {
  QWidget* modal = QApplication::activeModalWidget();
  return modal != nullptr ? modal : QApplication::activeWindow();
}

QString words_on(const QWidget* widget) {
  if (const auto* lines = qobject_cast<const QPlainTextEdit*>(widget)) return lines->toPlainText();
  if (const auto* bubbles = qobject_cast<const QTextEdit*>(widget)) return bubbles->toPlainText();
  return widget->property("text").toString();
}

QString described(const QWidget* widget) {
  if (widget == nullptr) return "nothing";
  return widget->metaObject()->className() + (' ' + widget->accessibleName()) + words_on(widget).left(20);
}

QString all_words() {
  QStringList words;
  for (const QWidget* widget : QApplication::allWidgets()) {
    if (widget->isVisible() && !words_on(widget).isEmpty()) words << words_on(widget);
  }
  return words.join(" | ");
}

void activate(QWidget* widget) {
  widget->activateWindow();
  wait_until("the window to be active", [&] { return widget->isActiveWindow(); });
}

// Presses the key until the keyboard has arrived, or has been everywhere that the key leads.
bool travel(const Desk& desk, Qt::Key key, const std::function<bool()>& arrived) {
  std::set<const QWidget*> visited;
  while (!arrived() && visited.insert(QApplication::focusWidget()).second) desk.press(key);
  return arrived();
}

// Tab stops at only one button of a group.
bool reach(const Desk& desk, const QWidget* widget) {
  const auto arrived = [&] { return widget->hasFocus(); };
  if (travel(desk, Qt::Key_Tab, arrived)) return true;
  const auto* choice = qobject_cast<const QAbstractButton*>(widget);
  if (choice == nullptr || choice->group() == nullptr) return false;
  const auto in_group = [&] { return choice->group()->buttons().contains(QApplication::focusWidget()); };
  return travel(desk, Qt::Key_Tab, in_group) &&
         std::ranges::any_of(std::array{Qt::Key_Right, Qt::Key_Left, Qt::Key_Down, Qt::Key_Up},
                             [&](Qt::Key key) { return travel(desk, key, arrived); });
}

// With Control the selection stays until the space bar adds the row, and with Shift it grows.
void go_to_row(const Desk& desk, const QAbstractItemView* view, int row, Qt::KeyboardModifiers modifiers) {
  const auto* list = qobject_cast<const QListView*>(view);
  const bool across = list != nullptr && list->flow() == QListView::LeftToRight;
  if (!view->currentIndex().isValid()) desk.press(Qt::Key_Home, modifiers);
  while (view->currentIndex().row() != row) {
    const int before = view->currentIndex().row();
    const Qt::Key forward = across ? Qt::Key_Right : Qt::Key_Down;
    desk.press(before < row ? forward : across ? Qt::Key_Left : Qt::Key_Up, modifiers);
    if (std::abs(view->currentIndex().row() - row) >= std::abs(before - row))
      throw std::runtime_error(concat("The arrow keys do not lead from row ", before, " to row ", row));
  }
  if (modifiers == Qt::ControlModifier || !view->selectionModel()->isSelected(view->currentIndex()))
    desk.press(Qt::Key_Space, modifiers);
}

}  // namespace

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  static const qint64 patience = qEnvironmentVariable("HALFTUNE_PATIENCE", "300").toInt();
  QElapsedTimer waited;
  waited.start();
  while (!condition()) {
    if (waited.hasExpired(1000 * patience)) {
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

Desk::Desk() : download(download_models), find_machine(this_machine) {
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
  studio = std::make_unique<Studio>(
      shared_engine(), [this](const auto&... arguments) { download(arguments...); }, find_machine);
  window = std::make_unique<MainWindow>(*studio);
  window->resize(1280, 720);
  window->show();
  wait_until("the window", [this] { return window->windowHandle()->isExposed(); });
  activate(window.get());
  window->setFocus();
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

void Desk::focus(QWidget* widget) const {
  activate(widget);
  if (!keyboard_only) return widget->setFocus();
  if (reach(*this, widget)) return;
  QStringList stops;
  travel(*this, Qt::Key_Tab, [&] { return (stops << described(QApplication::focusWidget())).isEmpty(); });
  throw std::runtime_error(
      ("The keyboard cannot reach " + described(widget) + ", only " + stops.join(", ")).toStdString());
}

void Desk::click(const QString& name) {
  auto* target = find<QAbstractButton>(name);
  if (keyboard_only) {
    focus(target);
    return press(Qt::Key_Space);
  }
  // The left edge is inside a check box too.
  QTest::mouseClick(target, Qt::LeftButton, {}, {8, target->height() / 2});
}

void Desk::type(const QString& name, const QString& text) {
  QWidget* field =
      find_widget(name, [](QWidget* one) { return one->testAttribute(Qt::WA_InputMethodEnabled); });
  focus(field);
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
  if (keyboard_only) focus(box);
  while (box->currentIndex() != wanted)
    QTest::keyClick(box, box->currentIndex() < wanted ? Qt::Key_Down : Qt::Key_Up);
}

void Desk::click_row(const QString& view, int row, Qt::KeyboardModifiers modifiers) {
  auto* list = find<QAbstractItemView>(view);
  wait_until("that row", [&] { return list->model()->rowCount() > row; });
  const QModelIndex index = list->model()->index(row, 0);
  focus(list);
  if (keyboard_only) return go_to_row(*this, list, row, modifiers);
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

void Desk::choose_in_context_menu(const QString& name, const QString& entry) {
  focus(find_widget(name, [](QWidget* one) { return one->focusPolicy() != Qt::NoFocus; }));
  press(Qt::Key_F10, Qt::ShiftModifier);
  choose_in_menu(entry);
}

void Desk::screenshot(const QString& name) const {
  const QString folder = qEnvironmentVariable("HALFTUNE_SCREENSHOTS");
  if (folder.isEmpty()) return;
  const QSize size = window->size();
  const Theme theme = current_theme();
  window->resize(1366, 700);
  for (const auto& [shown, ending] : {std::pair(Theme::light, "-light.png"), {Theme::dark, ".png"}}) {
    apply_theme(shown);
    QTest::qWait(700);  // for thumbnails
    const QWidget* front = QApplication::activeModalWidget();
    (front != nullptr ? front->window() : window.get())->grab().save(folder + '/' + name + ending);
  }
  apply_theme(theme);
  window->resize(size);
}

void Desk::answer_file_dialog(const fs::path& path) {
  const auto dialog = [] { return qobject_cast<QFileDialog*>(QApplication::activeModalWidget()); };
  wait_until("a file dialog", [&] { return dialog() != nullptr; });
  dialog()->findChild<QLineEdit*>("fileNameEdit")->setText(to_qt(path));
  static_cast<QDialog*>(dialog())->accept();
  wait_until("the file dialog to close", [&] { return dialog() == nullptr; });
}

void Desk::show_setting(const QString& key) {
  press(Qt::Key_3, Qt::ControlModifier);
  type("Search the settings", key);
}

void Desk::show_section(const QString& title) {
  const QList<QTreeWidgetItem*> found = find<QTreeWidget>("Sections")->findItems(title, Qt::MatchExactly);
  click_row("Sections", found.at(0)->treeWidget()->indexOfTopLevelItem(found.at(0)));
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
