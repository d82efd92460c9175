#include <QHideEvent>
#include <QShortcut>
#include <QShowEvent>
#include <QSplitter>

#include "ui/common/button_menu.h"
#include "ui/common/context_menu.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/history/run_facts.h"
#include "ui/history/run_list.h"
#include "ui/history/run_overlay.h"
#include "ui/history/run_previews.h"
#include "ui/state/pages.h"
#include "ui/state/run_deleter.h"

namespace halftune {
namespace {

constexpr const char* history_topic = "history";

std::vector<ListedRun> listed_runs(const std::string& search) {
  const History history;
  std::vector<ListedRun> listed;
  std::vector<StoredRun> runs = history.runs(search);
  std::map<std::int64_t, RunOutline> outlines = history.outlines();
  listed.reserve(runs.size());
  for (StoredRun& run : runs) {
    RunOutline& outline = outlines[run.id];
    listed.push_back({std::move(run), std::move(outline)});
  }
  return listed;
}

std::vector<ComparedRun> compared_runs(const std::vector<StoredRun>& runs, const std::stop_token& stop) {
  const History history;
  std::vector<ComparedRun> compared;
  for (const StoredRun& run : runs) {
    if (stop.stop_requested()) break;
    RunLog log = stored_log(history, run.id);
    compared.push_back({run.id, run_title(run), std::move(log.metrics), std::move(log.validations)});
    if (!log.previews.empty()) compared.back().previews = log.previews.rbegin()->second;
  }
  return compared;
}

class HistoryPage final : public QWidget {
 public:
  HistoryPage(Studio& studio, RunControls& controls)
      : studio_(studio),
        controls_(controls),
        facts_(new RunFacts(studio, [this] { reload(); })),
        deleter_(studio, this, [this] { reload(); }) {
    QWidget* top =
        card(column({{list_, 1}, row({{hint_, 1}, delete_, prune_, csv_, rerun_, resume_, results_, open_})}),
             gap);
    QWidget* bottom = holder(row({{overlay_, 5}, {previews_, 4}, {facts_, 5}}));
    for (QWidget* part : std::initializer_list<QWidget*>{top, bottom, overlay_, previews_, facts_})
      part->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    auto* halves = new QSplitter(Qt::Vertical);
    halves->setChildrenCollapsible(false);
    halves->setHandleWidth(gap);
    for (QWidget* half : {top, bottom}) {
      half->setMinimumHeight(150);
      halves->addWidget(half);
    }
    halves->setSizes({1100, 1000});
    body_ = new Placeholder(halves, "clock-history");
    setLayout(page_layout("History", label("Every run, from this window or the command line", "muted"),
                          {with_width(search_, 330)}, {{body_, 1}}));
    pass_focus(this, body_);
    body_->lead_focus_to(list_);

    // Other programs write to the history too.
    poll_.setInterval(4000);
    connect(&poll_, &QTimer::timeout, this, [this] {
      if (!reader_.busy()) reload();
    });
    connect(search_, &QLineEdit::textChanged, this, &HistoryPage::reload);
    connect(&studio, &Studio::runs_wanted, this, &HistoryPage::compare);
    connect(&studio.run, &RunSession::recorded, this, &HistoryPage::reload);
    connect(&studio.run, &RunSession::state_changed, this, &HistoryPage::enable_buttons);
    connect(list_, &QTreeView::activated, open_, &QPushButton::click);
    connect(new QShortcut(QKeySequence::Delete, list_, nullptr, nullptr, Qt::WidgetShortcut),
            &QShortcut::activated, delete_, &QPushButton::click);
    add_context_menu(list_, [this](QMenu& menu) { fill_menu(menu); });
  }

 private:
  void showEvent(QShowEvent* /*event*/) override {
    poll_.start();
    // A name that was deleted and trained again has the same files.
    list_->forget_thumbnails();
    previews_->forget_thumbnails();
    reload();
  }

  void hideEvent(QHideEvent* /*event*/) override { poll_.stop(); }

  void reload() {
    if (!isVisible()) return;
    reader_.replace([words = search_->text().toStdString()] { return listed_runs(words); },
                    [this](std::vector<ListedRun> runs) { take(std::move(runs)); },
                    [this](const QString& problem) {
                      body_->show_message("The history cannot be read",
                                          problem + "\nTraining works without it.");
                    });
  }

  void compare(const std::vector<std::int64_t>& ids) {
    wanted_ = {ids.begin(), ids.end()};
    search_->clear();
    Q_EMIT studio_.page_wanted(Page::history);
    if (!reader_.busy()) reload();
  }

  void take(std::vector<ListedRun> runs) {
    if (!runs.empty()) {
      body_->show_content();
    } else if (search_->text().isEmpty()) {
      body_->show_message("No runs yet",
                          "Each run that you start is kept here, with its settings and charts.");
    } else {
      body_->show_message("No run matches", "Search by name, note, outcome or setting, such as rank=16.");
    }
    list_->show_runs(std::move(runs));
    if (!wanted_.empty()) list_->select_runs(std::exchange(wanted_, {}));
    show_selection();
  }

  void show_selection() {
    const std::vector<StoredRun> runs = list_->selected_runs(most_compared_runs);
    facts_->show_runs(runs);
    enable_buttons();
    std::vector<std::array<std::int64_t, 3>> states;
    states.reserve(runs.size());
    for (const StoredRun& run : runs) states.push_back({run.id, run.step, run.updated_at});
    if (std::exchange(compared_, states) == states) return;
    if (!runs.empty()) overlay_->offer_measures(runs);
    const auto show = [this](std::vector<ComparedRun> compared) {
      previews_->show_runs(compared);
      overlay_->show_runs(std::move(compared));
    };
    comparer_.replace([runs](const std::stop_token& stop) { return compared_runs(runs, stop); }, show,
                      // The list says what is wrong with the database.
                      [this, show](const QString&) {
                        compared_.clear();
                        show({});
                      });
  }

  void enable_buttons() {
    const std::size_t count = list_->selected_ids().size();
    const bool single = count == 1;
    const bool idle = !studio_.run.active();
    const bool live = single && chosen().status == RunStatus::running;
    csv_->setEnabled(single);
    for (QPushButton* opener : {open_, results_, rerun_}) opener->setEnabled(single && idle);
    resume_->setEnabled(single && idle && chosen().can_resume());
    delete_->setEnabled(count > 0 && !live);
    prune_->setEnabled(single && !live && chosen().step > 0);
    if (count > most_compared_runs)
      return hint_->set_text(QString("Comparing the oldest %1 of %2.").arg(most_compared_runs).arg(count));
    hint_->set_text(idle ? "Ctrl-click or Shift+↓ to compare runs."
                         : "Runs can be opened once training has stopped.");
  }

  void fill_menu(QMenu& menu) {
    add_buttons_to(menu, {open_, results_, resume_, rerun_, csv_});
    if (list_->selected_ids().size() == 1) {
      menu.addAction("Open the folder", this,
                     [folder = chosen().project.settings.output.dir] { open_outside(folder); });
    }
    menu.addSeparator();
    list_->add_sorting_to(menu);
    menu.addSeparator();
    add_buttons_to(menu, {prune_, delete_});
  }

  StoredRun chosen() const { return list_->selected_runs(1).front(); }

  Background::Failed complaint() {
    return
        [this](const QString& problem) { studio_.notices.post({.topic = history_topic, .text = problem}); };
  }

  void open_on(Page page) {
    open_run(chosen(), [this, page] { Q_EMIT studio_.page_wanted(page); });
  }

  void open_run(const StoredRun& run, const Studio::Then& then) {
    studio_.notices.withdraw(history_topic);
    studio_.open_run(run, then);
  }

  void resume() {
    open_run(chosen(), [this] { controls_.resume->trigger(); });
  }

  void rerun() {
    actor_.append([id = chosen().id] { return History().rerun_request(id); },
                  [this, run = chosen()](const TrainRequest& request) {
                    open_run(run, [this, request] {
                      studio_.when_saved([this, request] { controls_.run_again(request.project); });
                    });
                  },
                  complaint());
  }

  void export_csv() {
    const StoredRun run = chosen();
    choose_new_file(this, "Export the steps", run.project.settings.output.dir / (run.name() + ".csv"), ".csv",
                    [this, id = run.id](const fs::path& out) {
                      actor_.append([id, out] { History().export_csv(id, out); },
                                    [this, out] {
                                      studio_.notices.post(
                                          {history_topic, Mood::good, "Exported to " + readable_path(out)});
                                    },
                                    complaint());
                    });
  }

  Studio& studio_;
  RunControls& controls_;
  QLineEdit* search_ = search_field("Search the runs");
  RunList* list_ = new RunList([this] { show_selection(); });
  ElidedLabel* hint_ = new ElidedLabel("small");
  QPushButton* csv_ = button("Export CSV…", "download", [this] { export_csv(); });
  QPushButton* rerun_ = button("Run again", "arrow-repeat", [this] { rerun(); });
  QPushButton* resume_ = button("Resume", "skip-end-fill", [this] { resume(); });
  QPushButton* delete_ = button("Delete…", "trash", [this] { deleter_.offer_runs(list_->selected_ids()); });
  QPushButton* prune_ = button("Delete checkpoints…", {}, [this] {
    deleter_.offer_steps(chosen().project.settings.output, chosen().id);
  });
  QPushButton* results_ = button("See the results", {}, [this] { open_on(Page::previews); });
  QPushButton* open_ = primary_button("Open", {}, [this] { open_on(Page::training); });
  RunOverlay* overlay_ = new RunOverlay;
  RunPreviews* previews_ = new RunPreviews;
  RunFacts* facts_;
  RunDeleter deleter_;
  Placeholder* body_;
  std::set<std::int64_t> wanted_;                      // to be selected once they are listed
  std::vector<std::array<std::int64_t, 3>> compared_;  // each one's id, step and time
  QTimer poll_;
  Background reader_;
  Background comparer_;
  Background actor_;
};

}  // namespace

QWidget* make_history_page(Studio& studio, RunControls& controls) {
  return new HistoryPage(studio, controls);
}

}  // namespace halftune
