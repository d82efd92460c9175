#include <algorithm>
#include <ranges>

#include "history/queue.h"
#include "ui/common/dialogs.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"
#include "ui/state/pages.h"
#include "ui/state/studio.h"

namespace halftune {
namespace {

bool can_be_varied(const Setting& setting) {
  const std::string table = setting.table();
  return (table == "adapter" || table == "train" || table == "precision" || table == "controlnet" ||
          table == "embedding") &&
         setting.field.kind != SettingKind::overrides;
}

QString example_values(const Setting& setting) {
  if (!setting.field.choices.empty()) return to_qt(join(setting.field.choices, ", "));
  if (setting.field.kind == SettingKind::boolean) return "true, false";
  if (setting.key == "adapter.rank") return "8, 16, 32";
  if (setting.key == "embedding.vectors") return "1, 2, 4";
  return setting.key == "train.learning_rate" ? "5e-5, 1e-4, 2e-4" : "Values, between commas";
}

// Adds a project to the queue, once or for each of a list of values.
class JobForm final : public QFrame {
 public:
  explicit JobForm(Studio& studio) : studio_(studio) {
    set_look(this, "card");
    project_->setPlaceholderText("Choose a project");
    offer_settings({});
    QPushButton* browse = icon_button("Choose another project", "folder2-open", [this] {
      choose_file(this, "Choose a project", project_filter, [this](const fs::path& file) { offer(file); });
    });
    setLayout(padded(
        column({label("Add jobs", "heading"),
                column({label("Project", "muted"), row({{project_, 1}, browse}, small_gap)}, 6),
                column({label("Setting to vary", "muted"), varied_}, 6),
                column({label("Its values, one job for each", "muted"), values_}, 6), add_,
                paragraph("A job keeps the settings that it was added with. The queue goes on if you close "
                          "the window, and past a job that fails.",
                          "small"),
                free_space},
               large_gap),
        page_margin));
    accept_drops(this, [this](const fs::path& file) { offer(file); });
    connect(&studio, &Studio::recent_projects_changed, this, &JobForm::offer_recent);
    connect(&studio.document, &ProjectDocument::opened, this, [this] {
      varied_->setCurrentIndex(0);
      values_->clear();
    });
    connect(project_, &QComboBox::currentIndexChanged, this, &JobForm::show_state);
    connect(project_, &QComboBox::currentIndexChanged, this, &JobForm::follow_project);
    connect(&studio.document, &ProjectDocument::medium_changed, this, &JobForm::follow_project);
    connect(&studio.document, &ProjectDocument::changed, this, &JobForm::follow_project);
    connect(varied_, &QComboBox::currentIndexChanged, this, &JobForm::show_state);
    connect(values_, &QLineEdit::textChanged, this, &JobForm::show_state);
    connect(values_, &QLineEdit::returnPressed, add_, &QPushButton::click);
    offer_recent();
    show_state();
  }

 private:
  void offer(const fs::path& file) {
    project_->removeItem(project_->findData(to_qt(file)));
    project_->insertItem(0, project_title(file), to_qt(file));
    project_->setItemData(0, plain_tooltip(readable_path(file)), Qt::ToolTipRole);
    project_->setCurrentIndex(0);
  }

  void offer_recent() {
    project_->clear();
    const std::vector<fs::path> recent = studio_.preferences.recent_projects();
    for (const fs::path& file : recent | std::views::reverse) offer(file);
  }

  void follow_project() {
    const fs::path file = to_path(project_->currentData().toString());
    reader_.cancel();
    if (file == studio_.document.project().file) return offer_settings(studio_.document.kind());
    reader_.append(
        [&engine = studio_.engine, file] {
          const Settings settings = load_project(file).settings;
          return ProjectKind{engine.medium(settings), settings.task, engine.family(settings.model)};
        },
        [this](ProjectKind kind) { offer_settings(kind); },
        // Adding the job says what is wrong with the project.
        [](const QString&) {});
  }

  void offer_settings(ProjectKind kind) {
    if (std::exchange(offered_for_, kind) == kind) return;
    const QVariant chosen = varied_->currentData();
    varied_->clear();
    varied_->addItem("Nothing: train it once");
    for (const Setting& setting : schema()) {
      if (can_be_varied(setting) && kind.heeds(setting))
        varied_->addItem(to_qt(setting.label), to_qt(setting.key));
    }
    varied_->setCurrentIndex(std::max(0, varied_->findData(chosen)));
  }

  const Setting* varied() const { return find_setting(varied_->currentData().toString().toStdString()); }

  void show_state() {
    values_->setEnabled(varied() != nullptr);
    values_->setPlaceholderText(varied() != nullptr ? example_values(*varied()) : "");
    add_->setEnabled(project_->currentIndex() >= 0 &&
                     (varied() == nullptr || !values_->text().trimmed().isEmpty()));
  }

  void add() {
    const std::string sweep =
        varied() == nullptr ? "" : concat(varied()->key, '=', values_->text().toStdString());
    studio_.when_ready([this, sweep, file = to_path(project_->currentData().toString())] {
      studio_.queue.change([sweep, file](Queue& queue) {
        queue.add(file, {}, sweep.empty() ? std::nullopt : std::optional(parse_sweep(sweep)));
      });
    });
  }

  Studio& studio_;
  QComboBox* project_ = choice_field("Project to queue");
  QComboBox* varied_ = choice_field("Setting to vary");
  QLineEdit* values_ = text_field("Values");
  QPushButton* add_ = button("Add to the queue", "plus-lg", [this] { add(); });
  std::optional<ProjectKind> offered_for_;
  Background reader_;
};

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
        page_layout("Queue", summary_, {stop_, start_},
                    {{row({{card(column({body_}), gap), 1}, with_width(new JobForm(studio), 330)}), 1}}));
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
      item->setIcon(2, status_icon(name_of(job.status)));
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
