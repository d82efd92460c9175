#pragma once

#include <QButtonGroup>
#include <QFrame>
#include <QLayout>

#include "run/new_project.h"
#include "ui/start/tile.h"
#include "ui/state/studio.h"

namespace halftune {

// A model, a folder of pictures and a goal. Presets choose the rest.
class NewProjectForm final : public QFrame {
 public:
  explicit NewProjectForm(Studio& studio);

  // Works out whether it is a model, pictures or a project.
  void take_dropped(const fs::path& path);

 private:
  QLayout* make_goals();
  void choose_model(const fs::path& path);
  void choose_pictures(const fs::path& path);
  void choose_goal(Goal goal);
  void create();
  void show_state();
  fs::path project_folder() const;

  Studio& studio_;
  NewProject request_;
  Tile* model_ = new Tile("box", "Choose a model", "Click, or drop an SD 1.x, 2.x or SDXL checkpoint");
  Tile* pictures_ =
      new Tile("images", "Choose your pictures", "Click, or drop a folder. Ten to thirty is plenty.");
  QButtonGroup goals_;
  QLineEdit* name_ = text_field("Name", "my-dog");
  QLineEdit* trigger_ = text_field("Trigger words");
  ElidedLabel* place_ = new ElidedLabel("small", Qt::ElideMiddle);
  QLabel* problem_ = paragraph({}, "error");
  QString model_problem_;
  QString pictures_problem_;
  QString creation_problem_;
  QPushButton* create_;
  Background model_reader_;
  Background picture_reader_;
  Background creator_;
};

}  // namespace halftune
