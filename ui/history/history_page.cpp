#include <QHideEvent>
#include <QShowEvent>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/history/run_facts.h"
#include "ui/history/run_list.h"
#include "ui/history/run_overlay.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

constexpr const char* history_topic = "history";

class HistoryPage final : public QWidget {
 public:
  HistoryPage(Studio& studio, RunControls& controls)
      : studio_(studio), controls_(controls), facts_(new RunFacts(studio, [this] { reload(); })) {
    QWidget* top = card(column({{list_, 1}, row({{hint_, 1}, csv_, rerun_, resume_, open_})}), gap);
    QWidget* bottom = holder(row({{overlay_, 3}, {facts_, 2}}));
    for (QWidget* part : std::initializer_list<QWidget*>{top, bottom, overlay_, facts_}) {
      part->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    }
    body_ = new Placeholder(holder(column({{top, 1}, {bottom, 1}})), "clock-history");
    setLayout(page_layout("History", label("Every run, from this window or the command line", "muted"),
                          {with_width(search_, 330)}, {{body_, 1}}));
    setFocusProxy(body_);
    body_->lead_focus_to(list_);

    // Other programs write to the history too.
    poll_.setInterval(4000);
    connect(&poll_, &QTimer::timeout, this, [this] {
      if (!reader_.busy()) reload();
    });
    connect(search_, &QLineEdit::textChanged, this, &HistoryPage::reload);
    connect(&studio.run, &RunSession::recorded, this, &HistoryPage::reload);
    connect(&studio.run, &RunSession::state_changed, this, &HistoryPage::enable_buttons);
    connect(list_, &QTreeWidget::itemSelectionChanged, this, &HistoryPage::show_selection);
    connect(list_, &QTreeWidget::itemActivated, open_, &QPushButton::click);
  }

 private:
  void showEvent(QShowEvent* /*event*/) override {
    poll_.start();
    reload();
  }

  void hideEvent(QHideEvent* /*event*/) override { poll_.stop(); }

  void reload() {
    if (!isVisible()) return;
    reader_.replace([words = search_->text().toStdString()] { return History().runs(words); },
                    [this](std::vector<StoredRun> runs) { take(std::move(runs)); },
                    [this](const QString& problem) {
                      body_->show_message("The history cannot be read",
                                          problem + "\nTraining works without it.");
                    });
  }

  void take(std::vector<StoredRun> runs) {
    if (!runs.empty()) {
      body_->show_content();
    } else if (search_->text().isEmpty()) {
      body_->show_message("No runs yet",
                          "Each run that you start is kept here, with its settings and charts.");
    } else {
      body_->show_message("No run matches", "Search by name, note, outcome or setting, such as rank=16.");
    }
    list_->show_runs(std::move(runs));
    show_selection();
  }

  void show_selection() {
    const std::vector<StoredRun> runs = list_->selected_runs();
    overlay_->show_runs(runs);
    facts_->show_runs(runs);
    enable_buttons();
  }

  void enable_buttons() {
    const std::vector<StoredRun> runs = list_->selected_runs();
    const bool single = runs.size() == 1;
    const bool idle = !studio_.run.active();
    csv_->setEnabled(single);
    open_->setEnabled(single && idle);
    rerun_->setEnabled(single && idle);
    resume_->setEnabled(single && idle && runs.front().can_resume());
    if (runs.size() > RunOverlay::most_runs) return hint_->set_text("The chart shows the first six.");
    hint_->set_text(idle ? "Ctrl-click to compare several runs."
                         : "Runs can be opened once training has stopped.");
  }

  StoredRun chosen() const { return list_->selected_runs().front(); }

  Background::Failed complaint() {
    return
        [this](const QString& problem) { studio_.notices.post({.topic = history_topic, .text = problem}); };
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
  RunList* list_ = new RunList;
  ElidedLabel* hint_ = new ElidedLabel("small");
  QPushButton* csv_ = button("Export CSV…", "download", [this] { export_csv(); });
  QPushButton* rerun_ = button("Run again", "arrow-repeat", [this] { rerun(); });
  QPushButton* resume_ = button("Resume", "skip-end-fill", [this] { resume(); });
  QPushButton* open_ = primary_button(
      "Open", {}, [this] { open_run(chosen(), [this] { Q_EMIT studio_.page_wanted(Page::training); }); });
  RunOverlay* overlay_ = new RunOverlay;
  RunFacts* facts_;
  Placeholder* body_;
  QTimer poll_;
  Background reader_;
  Background actor_;
};

}  // namespace

QWidget* make_history_page(Studio& studio, RunControls& controls) {
  return new HistoryPage(studio, controls);
}

}  // namespace halftune
