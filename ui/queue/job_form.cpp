#include "ui/queue/job_form.h"

#include <ranges>

#include "history/sweep.h"
#include "ui/common/drops.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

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
          return ProjectKind{engine.medium(settings), settings.task};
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
      if (can_be_varied(setting) && setting.applies_to(kind.medium, kind.task))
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

}  // namespace

QWidget* make_job_form(Studio& studio) { return new JobForm(studio); }

}  // namespace halftune
