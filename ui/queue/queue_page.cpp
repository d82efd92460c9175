#include "ui/queue/queue_page.h"

#include <algorithm>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/queue/job_form.h"

namespace halftune {
namespace {

QIcon job_icon(JobStatus status) {
  switch (status) {
    case JobStatus::waiting:
      return themed_icon("clock", &Colours::muted);
    case JobStatus::running:
      return themed_icon("play-circle-fill", &Colours::accent);
    case JobStatus::completed:
      return themed_icon("check-circle-fill", &Colours::good);
    case JobStatus::cancelled:
      return themed_icon("stop-circle", &Colours::muted);
    case JobStatus::failed:
      break;
  }
  return themed_icon("x-circle-fill", &Colours::error);
}

QStringList job_cells(const QueuedJob& job) {
  return {to_qt(job.name), project_title(job.project), capitalised(to_qt(name_of(job.status))),
          job.steps == 0 ? "–" : readable_count(job.step) + " of " + readable_count(job.steps),
          to_qt(join(job.overrides, ", "))};
}

class QueuePage final : public QWidget {
 public:
  explicit QueuePage(Studio& studio) : studio_(studio), queue_(studio.queue) {
    for (int column = 0; const int width : {220, 140, 120, 130}) list_->setColumnWidth(column++, width);

    body_ = new Placeholder(
        holder(column({{list_, 1}, error_, row({sooner_, later_, retry_, remove_, free_space, results_})})),
        "list-task");
    setLayout(
        padded(column({row({{column({label("Queue", "title"), summary_}, 0), 1}, stop_, start_}),
                       {row({{card(column({body_}), gap), 1}, with_width(make_job_form(studio), 330)}), 1}},
                      large_gap),
               page_margin));
    setFocusProxy(body_);
    body_->lead_focus_to(list_);

    auto* refresher = new WhenVisible(this, [this] { refresh(); });
    connect(&queue_, &QueueWatch::changed, refresher, &WhenVisible::request);
    connect(list_, &QTreeWidget::itemSelectionChanged, this, &QueuePage::show_selection);
    connect(list_, &QTreeWidget::itemActivated, results_, &QPushButton::click);
    connect(&studio.run, &RunSession::state_changed, refresher, &WhenVisible::request);
    connect(&studio.run, &RunSession::finished, this, [this] {
      if (std::exchange(start_after_run_, false)) start();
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

  const QueuedJob* chosen() const {
    const QTreeWidgetItem* item = list_->selectedItems().value(0);
    const auto found = std::ranges::find(
        queue_.jobs(), item == nullptr ? 0 : item->data(0, Qt::UserRole).toLongLong(), &QueuedJob::id);
    return found == queue_.jobs().end() ? nullptr : &*found;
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
    summary_->set_text(state + " · " + counted(waiting, "job") + " waiting");
    start_->setVisible(!going);
    start_->setEnabled(waiting > 0);
    stop_->setVisible(going);
    if (!queue_.problem().isEmpty()) return body_->show_message("The queue cannot be read", queue_.problem());
    jobs.empty() ? body_->show_message(
                       "The queue is empty",
                       "Line up projects, or one project at several ranks, and let them train overnight.")
                 : body_->show_content();

    const std::int64_t chosen_id = chosen() == nullptr ? 0 : chosen()->id;
    // Its row may be about to show another job.
    if (chosen_id == 0) list_->clearSelection();
    while (list_->topLevelItemCount() > std::ssize(jobs))
      delete list_->topLevelItem(list_->topLevelItemCount() - 1);
    for (int row = 0; const QueuedJob& job : jobs) {
      QTreeWidgetItem* item =
          row < list_->topLevelItemCount() ? list_->topLevelItem(row) : new QTreeWidgetItem(list_);
      for (int column = 0; const QString& cell : job_cells(job)) item->setText(column++, cell);
      item->setData(0, Qt::UserRole, qlonglong{job.id});
      item->setIcon(2, job_icon(job.status));
      item->setToolTip(2, plain_tooltip(to_qt(job.error)));
      if (job.id == chosen_id) list_->setCurrentItem(item);
      ++row;
    }
    show_selection();
  }

  void show_selection() {
    const QueuedJob* job = chosen();
    const auto is = [job](JobStatus status) { return job != nullptr && job->status == status; };
    for (QPushButton* mover : {sooner_, later_}) mover->setEnabled(is(JobStatus::waiting));
    retry_->setEnabled(is(JobStatus::failed) || is(JobStatus::cancelled));
    remove_->setEnabled(job != nullptr);
    remove_->setText(is(JobStatus::running) ? "Cancel" : "Remove");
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
  QTreeWidget* list_ = table_view("Jobs", {"Job", "Project", "State", "Steps", "Varied"});
  QLabel* error_ = paragraph({}, "error");
  QPushButton* sooner_ =
      icon_button("Sooner", "arrow-up", on_chosen([](Queue& queue, std::int64_t id) { queue.move(id, -1); }));
  QPushButton* later_ =
      icon_button("Later", "arrow-down", on_chosen([](Queue& queue, std::int64_t id) { queue.move(id, 1); }));
  QPushButton* retry_ = button("Retry", "arrow-repeat", on_chosen(&Queue::retry));
  QPushButton* remove_ = button("Remove", "x-lg", on_chosen(&Queue::remove));
  QPushButton* results_ = button({}, {}, [this] {
    if (const QueuedJob* job = chosen()) studio_.open_job(*job);
  });
  Placeholder* body_;
};

}  // namespace

QWidget* make_queue_page(Studio& studio) { return new QueuePage(studio); }

}  // namespace halftune
