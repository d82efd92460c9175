#include "ui/queue/job_form.h"

#include <algorithm>
#include <ranges>

#include "ui/common/text.h"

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

}  // namespace

const Setting* JobForm::Varied::setting() const {
  return choice->isEnabled() ? find_setting(choice->currentData().toString().toStdString()) : nullptr;
}

std::optional<Sweep> JobForm::Varied::sweep() const {
  if (setting() == nullptr) return std::nullopt;
  return parse_sweep(concat(setting()->key, '=', values->text().toStdString()));
}

JobForm::JobForm(Studio& studio) : studio_(studio) {
  set_look(this, "card");
  project_->setPlaceholderText("Choose a project");
  add_->setAccessibleName("Add to the queue");
  offer_settings({});
  QPushButton* browse = icon_button("Choose another project", "folder2-open", [this] {
    choose_file(this, "Choose a project", project_filter, [this](const fs::path& file) { offer(file); });
  });
  const auto& [first, second] = varied_;
  setLayout(padded(
      column({label("Add jobs", "heading"),
              column({label("Project", "muted"), row({{project_, 1}, browse}, small_gap)}, 6),
              column({label("Setting to vary, and its values", "muted"), first.choice, first.values}, 6),
              column({label("A second one, for every pair", "muted"), second.choice, second.values}, 6), add_,
              paragraph("A job keeps the settings that it was added with. The queue goes on if you close "
                        "the window, and past a job that fails.",
                        "small"),
              free_space},
             large_gap),
      page_margin));
  accept_drops(this, [this](const fs::path& file) { offer(file); });
  connect(&studio, &Studio::recent_projects_changed, this, &JobForm::offer_recent);
  connect(project_, &QComboBox::currentIndexChanged, this, &JobForm::show_state);
  connect(project_, &QComboBox::currentIndexChanged, this, &JobForm::follow_project);
  connect(&studio.document, &ProjectDocument::medium_changed, this, &JobForm::follow_project);
  connect(&studio.document, &ProjectDocument::changed, this, &JobForm::follow_project);
  for (const Varied& one : varied_) {
    connect(&studio.document, &ProjectDocument::opened, this, [one] {
      one.choice->setCurrentIndex(0);
      one.values->clear();
    });
    connect(one.choice, &QComboBox::currentIndexChanged, this, &JobForm::show_state);
    connect(one.values, &QLineEdit::textChanged, this, &JobForm::show_state);
    connect(one.values, &QLineEdit::returnPressed, add_, &QPushButton::click);
  }
  offer_recent();
  show_state();
}

void JobForm::offer(const fs::path& file) {
  project_->removeItem(project_->findData(to_qt(file)));
  project_->insertItem(0, project_title(file), to_qt(file));
  project_->setItemData(0, plain_tooltip(readable_path(file)), Qt::ToolTipRole);
  project_->setCurrentIndex(0);
}

void JobForm::offer_recent() {
  project_->clear();
  const std::vector<fs::path> recent = studio_.preferences.recent_projects();
  for (const fs::path& file : recent | std::views::reverse) offer(file);
}

void JobForm::follow_project() {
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

void JobForm::offer_settings(ProjectKind kind) {
  if (std::exchange(offered_for_, kind) == kind) return;
  for (const Varied& one : varied_) {
    const QVariant chosen = one.choice->currentData();
    one.choice->clear();
    one.choice->addItem(&one == &varied_.front() ? "Nothing: train it once" : "Nothing");
    for (const Setting& setting : schema()) {
      if (can_be_varied(setting) && kind.heeds(setting))
        one.choice->addItem(to_qt(setting.label), to_qt(setting.key));
    }
    one.choice->setCurrentIndex(std::max(0, one.choice->findData(chosen)));
  }
}

void JobForm::show_state() {
  varied_.back().choice->setEnabled(varied_.front().setting() != nullptr);
  bool is_filled_in = project_->currentIndex() >= 0;
  std::int64_t jobs = 1;
  for (const Varied& one : varied_) {
    const Setting* setting = one.setting();
    one.values->setEnabled(setting != nullptr);
    one.values->setPlaceholderText(setting != nullptr ? example_values(*setting) : "");
    is_filled_in &= setting == nullptr || !one.values->text().trimmed().isEmpty();
    try {
      if (const auto sweep = one.sweep()) jobs *= std::ssize(sweep->values);
    } catch (const InputError&) {
      jobs = 0;  // Adding says what is wrong.
    }
  }
  add_->setEnabled(is_filled_in);
  add_->setText(jobs > 1 ? "Add " + counted(jobs, "job") : "Add to the queue");
}

void JobForm::add() {
  std::array<std::optional<Sweep>, 2> sweeps;
  try {
    std::ranges::transform(varied_, sweeps.begin(), &Varied::sweep);
  } catch (const InputError& refusal) {
    return studio_.notices.post({.topic = queue_topic, .text = refusal.what()});
  }
  studio_.when_ready([this, sweeps, file = to_path(project_->currentData().toString())] {
    studio_.queue.change(
        [sweeps, file](Queue& queue) { queue.add(file, {}, sweeps.front(), sweeps.back()); });
  });
}

}  // namespace halftune
