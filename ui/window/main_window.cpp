#include "ui/window/main_window.h"

#include <QAbstractButton>
#include <QApplication>
#include <QKeyEvent>
#include <QKeySequence>
#include <QScreen>
#include <QStringList>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/state/notices.h"
#include "ui/state/pages.h"
#include "ui/window/navigation.h"

namespace halftune {
namespace {

IconLabel* mood_sign(Mood mood) {
  if (mood == Mood::good) return new IconLabel("check-circle-fill", &Colours::good, 18);
  if (mood == Mood::warning) return new IconLabel("exclamation-triangle-fill", &Colours::warning, 18);
  return new IconLabel("x-circle-fill", &Colours::error, 18);
}

void show_notice(const Notice& notice, Notices& notices, QBoxLayout* line) {
  const auto dismiss = [&notices, topic = notice.topic] { notices.withdraw(topic); };
  QLabel* text = paragraph(notice.text);
  text->setAccessibleName("Notice");
  line->addWidget(mood_sign(notice.mood));
  line->addWidget(text, 1);
  for (const Choice& way : notice.ways_forward) {
    line->addWidget(button(way.text, {}, [dismiss, act = way.act, done = notice.mood == Mood::good] {
      // A problem stays in view while it is being mended.
      if (done) dismiss();
      act();
    }));
  }
  line->addWidget(icon_button("Dismiss", "x-lg", dismiss));
}

// Shows the newest notice, with its ways forward.
QWidget* make_notice_bar(Notices& notices) {
  auto* bar = new QFrame;
  QBoxLayout* line = row({});
  line->setContentsMargins(page_margin, 6, gap, 6);
  bar->setLayout(line);
  set_look(bar, "notice");
  bar->hide();
  QObject::connect(&notices, &Notices::changed, bar, [&notices, bar, line] {
    clear_layout(line);
    if (notices.newest() != nullptr) show_notice(*notices.newest(), notices, line);
    bar->setVisible(notices.newest() != nullptr);
  });
  return bar;
}

}  // namespace

MainWindow::MainWindow(Studio& studio)
    : studio_(studio), controls_(studio, this), navigation_(studio, nullptr), desktop_(studio, this) {
  apply_theme(studio.preferences.theme());
  setWindowIcon(QIcon(to_qt(resource_path("studio/halftune.svg"))));
  for (QWidget* page :
       {make_start_page(studio, controls_), make_dataset_page(studio), make_settings_page(studio, controls_),
        make_training_page(studio, controls_), make_previews_page(studio),
        make_history_page(studio, controls_), make_queue_page(studio)}) {
    pages_->addWidget(page);
  }
  // The inspector takes its room from the page, which scrolls or shrinks.
  pages_->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Ignored);
  QDockWidget* inspector = make_inspector(studio.run);
  QAction* inspect = inspector->toggleViewAction();
  inspect->setIcon(themed_icon("activity"));
  inspect->setIconVisibleInMenu(false);
  inspect->setShortcut(QKeySequence("Ctrl+I"));
  inspect->setToolTip("Look inside the run (Ctrl+I)");
  const QList<QAction*> views{inspect, make_theme_action(studio.preferences, this)};

  // A window within the window, so that the dock lies beside the rail and not under it.
  auto* docked = new QMainWindow;
  docked->setWindowFlags(Qt::Widget);
  docked->setCentralWidget(holder(column({make_notice_bar(studio.notices), {pages_, 1}}, 0)));
  docked->addDockWidget(Qt::BottomDockWidgetArea, inspector);
  docked->setContextMenuPolicy(Qt::NoContextMenu);
  inspector->hide();
  setCentralWidget(holder(row({navigation_.make_rail(views), {docked, 1}}, 0)));
  add_menus(*this, studio, controls_, navigation_, views);
  fit_on_screen();
  qApp->installEventFilter(this);

  connect(&studio, &Studio::page_wanted, this, &MainWindow::show_page);
  connect(&studio.document, &ProjectDocument::opened, this, &MainWindow::show_title);
  connect(&studio.run, &RunSession::log_changed, this, &MainWindow::show_title);
  connect(&studio.run, &RunSession::finished, this, [this](const FinishedEvent& event) {
    // A run that could not be saved must say so.
    if (std::exchange(close_after_run_, false) && event.status != Outcome::failed)
      close_once_edits_are_saved();
  });
  show_page(Page::start);
  show_title();
}

// The pages use the members.
MainWindow::~MainWindow() { delete takeCentralWidget(); }

// The remembered size may be that of a larger screen.
void MainWindow::fit_on_screen() {
  const bool remembered = restoreGeometry(studio_.preferences.window_geometry());
  // The desktop adds a title bar and a frame, whose sizes are not known before the window is shown.
  const QRect room = screen()->availableGeometry().marginsRemoved({8, 44, 8, 8});
  setMinimumSize(QSize(1040, 600).boundedTo(room.size()));
  if (isMaximized() || isFullScreen() ||
      (remembered && screen()->availableGeometry().contains(geometry()) && height() <= room.height()))
    return;
  QRect place({}, (remembered ? size() : QSize(1400, 860)).boundedTo(room.size()));
  place.moveCenter(room.center());
  setGeometry(place);
}

// Outside dialogs, Qt's buttons answer only to the space bar.
bool MainWindow::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() != QEvent::KeyPress) return false;
  const auto* press = static_cast<QKeyEvent*>(event);
  auto* focused = qobject_cast<QAbstractButton*>(watched);
  if (focused == nullptr || focused->window() != this ||
      (press->key() != Qt::Key_Return && press->key() != Qt::Key_Enter))
    return false;
  if (!press->isAutoRepeat()) focused->click();
  return true;
}

void MainWindow::show_page(Page page) {
  if (!navigation_.action_of(page)->isEnabled()) return;
  Q_EMIT studio_.about_to_save();
  navigation_.action_of(page)->setChecked(true);
  pages_->setCurrentIndex(static_cast<int>(page));
  pages_->currentWidget()->setFocus();
}

void MainWindow::show_title() {
  QStringList parts;
  const RunLog& log = studio_.run.log();
  if (studio_.run.active() && log.steps() > 0) parts << QString("%1%").arg(100 * log.step() / log.steps());
  if (studio_.document.is_open()) parts << project_title(studio_.document.project().file);
  setWindowTitle((parts << "Halftune").join(" – "));
}

void MainWindow::changeEvent(QEvent* event) {
  QMainWindow::changeEvent(event);
  if (event->type() == QEvent::ActivationChange && isActiveWindow() && !may_close_) studio_.look_again();
}

void MainWindow::closeEvent(QCloseEvent* event) {
  event->setAccepted(may_close_);
  if (may_close_) return studio_.preferences.set_window_geometry(saveGeometry());
  if (!studio_.run.active() || studio_.run.state() == RunState::stopping) return save_and_close();
  ask(this, "Training is not finished",
      "Halftune will save the run first, so that you can resume it where it is now.",
      {{"Save and close", [this] { save_and_close(); }}, {"Keep the window open", {}}});
}

void MainWindow::save_and_close() {
  if (!studio_.run.active()) return close_once_edits_are_saved();
  close_after_run_ = true;
  studio_.run.send(Command::stop);
  show_page(Page::training);
}

void MainWindow::close_once_edits_are_saved() {
  const auto leave = [this] {
    may_close_ = true;
    QTimer::singleShot(0, this, &QWidget::close);
  };
  const auto warn = [this, leave] {
    ask(this, "Some edits cannot be saved",
        "The message at the top of the window says why. Closing now loses them.",
        {{"Keep the window open", {}}, {"Close anyway", leave}});
  };
  studio_.when_saved([=, this] { studio_.notices.hold_an_edit() ? warn() : leave(); }, warn);
}

}  // namespace halftune
