#pragma once

#include <QBoxLayout>
#include <QButtonGroup>
#include <QFrame>
#include <QLayout>

#include "run/new_project.h"
#include "ui/start/model_list.h"
#include "ui/start/model_parts_input.h"
#include "ui/start/task_inputs.h"
#include "ui/state/studio.h"

namespace halftune {

// A model and its data: a folder of images with a task and a goal, or text. Presets choose the rest.
class NewProjectForm final : public QFrame {
 public:
  explicit NewProjectForm(Studio& studio);

  // Works out whether it is a model, data or a project.
  void take_dropped(const fs::path& path);

  // For the page to place. What is chosen there comes into the form.
  QWidget* models() const { return models_; }

 private:
  QLayout* make_media();
  QLayout* make_tasks();
  QBoxLayout* make_goals();
  QBoxLayout* tile_row(QButtonGroup& group, const std::vector<Invitation>& invitations);
  void show_parts();
  void set_medium(Medium medium);
  void start_over_with(Medium medium);
  void ask_for_model();
  void ask_for_data();
  void choose_model(const fs::path& path);
  void use_model(const ModelSettings& model);
  void stop_download();
  void read_model(const ModelSettings& model);
  void take_model(const ModelSettings& model, const ModelSummary& summary);
  void choose_hub_model();
  void show_download(const QString& name, const ProgressEvent& progress);
  void choose_data(const fs::path& path);
  void choose_aim(TaskKind task, Goal goal);
  void choose_references(const fs::path& folder);
  void create();
  void forget_subject();
  void show_state();
  fs::path project_folder() const;

  Studio& studio_;
  Medium medium_ = Medium::images;
  NewProject request_{.task = TaskKind::lora};
  const FamilySpec* family_ = nullptr;  // of the model that was last read
  fs::path offered_data_;               // even if it was refused, since another model may take it
  QButtonGroup media_;
  Tile* model_ = new Tile;
  QLineEdit* hub_id_ = text_field("Hugging Face id", "Or enter a Hugging Face id");
  QPushButton* fetch_ = button("Fetch", "download", [this] { choose_hub_model(); });
  QPushButton* stop_ = button("Stop downloading", "stop-fill", [this] { stop_download(); });
  ModelList* models_ = new ModelList(studio_, [this](const ModelSettings& model) { use_model(model); });
  ModelPartsInput* parts_ = new ModelPartsInput([this](const ModelSettings& model) { read_model(model); });
  Tile* data_ = new Tile;
  QButtonGroup tasks_;
  QButtonGroup goals_;
  Tile* edit_ = new Tile({"images", "An edit", "Pairs of before and after"});
  QLabel* goal_title_ = label({}, "muted");
  QBoxLayout* goal_tiles_;
  QWidget* task_part_;
  QWidget* goal_part_;
  ControlsInput* controls_ = new ControlsInput;
  RegularizationInput* regularization_ = new RegularizationInput;
  PresetInput* preset_ = new PresetInput;
  QLabel* trigger_title_ = label({}, "muted");
  QWidget* trigger_part_;
  QWidget* formats_part_;
  QWidget* template_part_;
  QLineEdit* name_ = text_field("Name");
  QLineEdit* trigger_ = text_field("Trigger words");
  QComboBox* template_ = choice_field("Chat template");
  ElidedLabel* place_ = new ElidedLabel("small", Qt::ElideMiddle);
  QLabel* problem_ = paragraph({}, "error");
  QString model_problem_;
  QString data_problem_;
  QString creation_problem_;
  QString creation_stage_;  // while something is downloaded for it
  QPushButton* create_;
  Background model_reader_;
  Background data_reader_;
  Background creator_;
};

}  // namespace halftune
