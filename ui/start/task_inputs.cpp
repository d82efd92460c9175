#include "ui/start/task_inputs.h"

#include "ui/common/dialogs.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {

fs::path meant_folder(const fs::path& path) {
  std::error_code unknown;
  return fs::is_regular_file(path, unknown) ? path.parent_path() : path;
}

ControlsInput::ControlsInput() {
  setLayout(column({label("4  What it should follow", "muted"), row({{edges_, 1}, {own_, 1}})}, 6));
  for (Tile* tile : {edges_, own_}) tile->setCheckable(true);
  connect(edges_, &Tile::clicked, this, [this] { choose({}); });
  connect(own_, &Tile::clicked, this, [this] {
    // The choice stays as it was if the dialog is cancelled.
    choose(folder_);
    choose_folder(this, "Choose a folder of control images", [this](const fs::path& path) { choose(path); });
  });
  accept_drops(own_, [this](const fs::path& path) { choose(path); });
  choose({});
}

void ControlsInput::choose(const fs::path& folder) {
  folder_ = meant_folder(folder);
  edges_->setChecked(folder_.empty());
  own_->setChecked(!folder_.empty());
  folder_.empty() ? own_->forget_choice()
                  : own_->show_choice(to_qt(folder_.filename()), "Paired with the images by name", true);
}

RegularizationInput::RegularizationInput()
    : browse_(icon_button("Choose regularization images", "folder2-open",
                          [this] {
                            choose_folder(this, "Choose a folder of regularization images",
                                          [this](const fs::path& path) { choose(path); });
                          })),
      forget_(icon_button("Use no folder of regularization images", "x-lg", [this] { choose({}); })) {
  prompt_->setToolTip(
      plain_tooltip("What kind of thing the subject is. Others of that kind then train beside it, so that "
                    "the model does not "
                    "forget them. The model generates them, unless you choose a folder."));
  setLayout(column({title_, row({{prompt_, 1}, browse_, forget_}, small_gap)}, 6));
  accept_drops(prompt_, [this](const fs::path& path) { choose(path); });
  choose({});
}

void RegularizationInput::choose(const fs::path& folder) {
  folder_ = meant_folder(folder);
  title_->set_text(folder_.empty() ? "Its class, for DreamBooth"
                                   : "Its class, as in " + to_qt(folder_.filename()));
  browse_->setVisible(folder_.empty());
  forget_->setVisible(!folder_.empty());
}

CreatedProject create_from_preset(const Engine& engine, const NewProject& request, const SavedPreset& preset,
                                  const std::stop_token& stop) {
  const Settings inputs{.model = request.model, .datasets = {DatasetSettings{.path = request.data}}};
  if (const TaskKind task = request.task ? *request.task : engine.usual_task(inputs);
      task != preset.settings.task) {
    throw InputError("The preset ", preset.name, " is for the task ", name_of(preset.settings.task),
                     ", and this data is for ", name_of(task), ". Choose another, or automatic settings.");
  }
  CreatedProject created = create_project(engine, request, stop);
  const Settings chosen = created.project.settings;
  created.project.settings = with_saved_preset(chosen, preset, &family_named(created.report.model.family));
  save_changes(created.project, chosen);
  if (created.project.settings.precision.base != chosen.precision.base) created.base_reason.clear();
  return created;
}

PresetInput::PresetInput() {
  choices_->setToolTip(plain_tooltip("Settings that you saved with Presets, on the Settings page"));
  setLayout(row({with_width(choices_, 190)}));
  choices_->hide();
}

void PresetInput::offer_for(Medium medium, std::optional<TaskKind> task) {
  medium_ = medium;
  task_ = task;
  show_choices();
}

std::optional<SavedPreset> PresetInput::chosen() const {
  const auto found =
      std::ranges::find(presets_, choices_->currentData().toString().toStdString(), &SavedPreset::name);
  return found == presets_.end() ? std::nullopt : std::optional(*found);
}

void PresetInput::showEvent(QShowEvent* /*event*/) {
  reader_.replace(saved_presets, [this](std::vector<SavedPreset> found) {
    presets_ = std::move(found);
    show_choices();
  });
}

void PresetInput::show_choices() {
  const QVariant before = choices_->currentData();
  choices_->clear();
  choices_->addItem("Automatic settings");
  for (const SavedPreset& preset : presets_) {
    if (preset.suits(medium_, task_.value_or(preset.settings.task)))
      choices_->addItem("Preset: " + to_qt(preset.name), to_qt(preset.name));
  }
  choices_->setCurrentIndex(std::max(0, choices_->findData(before)));
  choices_->setVisible(choices_->count() > 1);
}

}  // namespace halftune
