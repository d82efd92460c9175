#include <QShortcut>
#include <algorithm>

#include "ui/common/button_menu.h"
#include "ui/common/context_menu.h"
#include "ui/common/text.h"
#include "ui/queue/job_form.h"
#include "ui/queue/job_list.h"
#include "ui/state/pages.h"

namespace halftune {
namespace {

// " · about 2 h left", or nothing while no job's speed is known.
QString time_left_text(const std::vector<QueuedJob>& jobs, const std::map<std::int64_t, double>& left) {
  if (left.empty()) return "";
  double seconds = 0;
  for (const auto& [id, own] : left) seconds += own;
  const bool is_whole = std::ranges::count_if(jobs, &QueuedJob::is_pending) == std::ssize(left);
  return (is_whole ? " · about " : " · at least ") + readable_duration(seconds) + " left";
}

class QueuePage final : public QWidget {
 public:
  explicit QueuePage(Studio& studio) : studio_(studio), queue_(studio.queue) {
    clear_->setToolTip(
        plain_tooltip("Takes the completed and cancelled jobs off this list. Their runs stay in History."));
    body_ = new Placeholder(
        holder(column(
            {{list_, 1}, error_, row({sooner_, later_, retry_, remove_, free_space, compare_, results_})})),
        "list-task");
    setLayout(
        page_layout("Queue", summary_, {clear_, stop_, start_},
                    {{row({{card(column({body_}), gap), 1}, with_width(new JobForm(studio), 300)}), 1}}));
    pass_focus(this, body_);
    body_->lead_focus_to(list_);

    auto* refresher = new WhenVisible(this, [this] { refresh(); });
    connect(&queue_, &QueueWatch::changed, refresher, &WhenVisible::request);
    connect(list_, &QTreeWidget::itemSelectionChanged, this, &QueuePage::show_selection);
    connect(list_, &QTreeWidget::itemActivated, results_, &QPushButton::click);
    connect(&studio.run, &RunSession::state_changed, refresher, &WhenVisible::request);
    connect(&studio.run, &RunSession::finished, this, [this] {
      if (std::exchange(start_after_run_, false)) start();
    });
    connect(new QShortcut(QKeySequence::Delete, list_, nullptr, nullptr, Qt::WidgetShortcut),
            &QShortcut::activated, this, [this] {
              // A slip of the finger must not stop a run.
              if (chosen() != nullptr && chosen()->status != JobStatus::running) remove_->click();
            });
    add_context_menu(list_, [this](QMenu& menu) {
      add_buttons_to(menu, {results_, compare_});
      menu.addSeparator();
      add_buttons_to(menu, {sooner_, later_, retry_, remove_});
    });
  }

 private:
  void start() {
    start_after_run_ = studio_.run.active();
    if (!start_after_run_) studio_.when_saved([this] { queue_.start_runner(); });
    refresh();
  }

  void stop() {
    if (!std::exchange(start_after_run_, false)) queue_.change([](Queue& queue) { queue.stop_runner(); });
    refresh();
  }

  // Another program may have added jobs since the queue was last read.
  void showEvent(QShowEvent* event) override {
    QWidget::showEvent(event);
    queue_.refresh();
  }

  const QueuedJob* chosen() const {
    const auto found = std::ranges::find(queue_.jobs(), list_->selected_id(), &QueuedJob::id);
    return found == queue_.jobs().end() ? nullptr : &*found;
  }

  // Those that have begun, of the selected job's sweep or else of the newest.
  std::vector<std::int64_t> runs_of_sweep() const {
    const std::vector<QueuedJob>& jobs = queue_.jobs();
    std::vector<std::int64_t> runs;
    if (jobs.empty()) return runs;
    const std::int64_t sweep =
        chosen() != nullptr ? chosen()->sweep : std::ranges::max_element(jobs, {}, &QueuedJob::sweep)->sweep;
    for (const QueuedJob& job : jobs) {
      if (sweep != 0 && job.sweep == sweep && job.run != 0) runs.push_back(job.run);
    }
    return runs;
  }

  std::function<void()> on_chosen(const std::function<void(Queue&, std::int64_t)>& work) {
    return [this, work] {
      if (const QueuedJob* job = chosen())
        queue_.change([work, id = job->id](Queue& queue) { work(queue, id); });
    };
  }

  void refresh() {
    const std::vector<QueuedJob>& jobs = queue_.jobs();
    const auto waiting = std::ranges::count(jobs, JobStatus::waiting, &QueuedJob::status);
    const bool going = queue_.running() || start_after_run_;
    const QString state = start_after_run_ ? "Starts when the present run ends"
                          : going          ? "Running"
                                           : "Not running";
    const std::map<std::int64_t, double> left = seconds_left(jobs);
    summary_->set_text(state + " · " + counted(waiting, "job") + " waiting" + time_left_text(jobs, left));
    clear_->setEnabled(std::ranges::any_of(jobs, &QueuedJob::is_finished));
    start_->setVisible(!going);
    start_->setEnabled(waiting > 0);
    stop_->setVisible(going);
    if (!queue_.problem().isEmpty()) return body_->show_message("The queue cannot be read", queue_.problem());
    jobs.empty() ? body_->show_message(
                       "The queue is empty",
                       "Line up projects, or one project at several ranks, and let them train overnight.")
                 : body_->show_content();
    list_->show_jobs(jobs, left);
    show_selection();
  }

  void show_selection() {
    const QueuedJob* job = chosen();
    const auto is = [job](JobStatus status) { return job != nullptr && job->status == status; };
    for (QPushButton* mover : {sooner_, later_}) mover->setEnabled(is(JobStatus::waiting));
    retry_->setEnabled(is(JobStatus::failed) || is(JobStatus::cancelled));
    remove_->setEnabled(job != nullptr);
    remove_->setText(is(JobStatus::running) ? "Cancel" : "Remove");
    compare_->setEnabled(runs_of_sweep().size() > 1);
    results_->setEnabled(job != nullptr && job->steps > 0 && !studio_.run.active());
    results_->setText(is(JobStatus::running) ? "Watch it train" : "See the results");
    const auto failed = std::ranges::find(queue_.jobs(), JobStatus::failed, &QueuedJob::status);
    if (!is(JobStatus::failed)) job = failed == queue_.jobs().end() ? nullptr : &*failed;
    show_unless_empty(error_, job == nullptr ? "" : to_qt(concat(job->name, " failed. ", job->error)));
  }

  Studio& studio_;
  QueueWatch& queue_;
  bool start_after_run_ = false;
  ElidedLabel* summary_ = new ElidedLabel("muted");
  QPushButton* start_ = primary_button("Run the queue", "play-fill", [this] { start(); });
  QPushButton* stop_ = button("Stop the queue", "stop-fill", [this] { stop(); });
  QPushButton* clear_ = button("Clear finished", {}, [this] { queue_.change(&Queue::clear_finished); });
  JobList* list_ = new JobList;
  QLabel* error_ = paragraph({}, "error");
  QPushButton* sooner_ =
      icon_button("Sooner", "arrow-up", on_chosen([](Queue& queue, std::int64_t id) { queue.move(id, -1); }));
  QPushButton* later_ =
      icon_button("Later", "arrow-down", on_chosen([](Queue& queue, std::int64_t id) { queue.move(id, 1); }));
  QPushButton* retry_ = button("Retry", "arrow-repeat", on_chosen(&Queue::retry));
  QPushButton* remove_ = button("Remove", "x-lg", on_chosen(&Queue::remove));
  QPushButton* compare_ =
      button("Compare this sweep", {}, [this] { Q_EMIT studio_.runs_wanted(runs_of_sweep()); });
  QPushButton* results_ = button({}, {}, [this] {
    if (const QueuedJob* job = chosen()) studio_.open_job(*job);
  });
  Placeholder* body_;
};

}  // namespace

QWidget* make_queue_page(Studio& studio) { return new QueuePage(studio); }

}  // namespace halftune
