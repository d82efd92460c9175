#pragma once

#include <QString>

#include "base/choices.h"
#include "base/files.h"
#include "project/saved_presets.h"
#include "run/new_project.h"
#include "ui/common/background.h"
#include "ui/start/tile.h"

namespace halftune {

// A quick look at what the user wants a model to learn from.
struct ChosenData {
  Medium medium = Medium::images;
  fs::path path;  // choosing an image means its folder
  QString detail;
  QString project_name;
};

// With no medium, the data decides. Throws InputError.
ChosenData look_at_data(const fs::path& path, std::optional<Medium> medium);

// Dropping an image means its folder.
fs::path meant_folder(const fs::path& path);

// What only some tasks of a new project ask for.

// A ControlNet's controls: Canny edges, or a folder of the user's.
class ControlsInput final : public QWidget {
 public:
  ControlsInput();

  // Empty for edges.
  const fs::path& folder() const { return folder_; }

  void start_over() { choose({}); }

 private:
  void choose(const fs::path& folder);

  fs::path folder_;
  Tile* edges_ = new Tile({"bezier2", "Canny edges", "Found in your images. Nothing to prepare."});
  Tile* own_ = new Tile(
      {"images", "My control images", "A folder of depth maps, poses or the like, named as the images"});
};

// DreamBooth's class: its prompt, and perhaps a folder of its images.
class RegularizationInput final : public QWidget {
 public:
  RegularizationInput();

  std::string prompt() const { return prompt_->text().trimmed().toStdString(); }
  void start_over() {
    prompt_->clear();
    choose({});
  }
  const fs::path& folder() const { return folder_; }

 private:
  void choose(const fs::path& folder);

  fs::path folder_;
  ElidedLabel* title_ = new ElidedLabel("muted", Qt::ElideMiddle);
  QLineEdit* prompt_ = text_field("Class prompt", "Optional: a dog");
  QPushButton* browse_;
  QPushButton* forget_;
};

// As create_project, with the preset's values in place of those that it chooses.
CreatedProject create_from_preset(const Engine& engine, const NewProject& request, const SavedPreset& preset,
                                  const std::stop_token& stop);

// The saved presets that suit the project. It takes no room while there is none.
class PresetInput final : public QWidget {
 public:
  PresetInput();

  // With no task, the data will decide it.
  void offer_for(Medium medium, std::optional<TaskKind> task);
  std::optional<SavedPreset> chosen() const;

 private:
  void showEvent(QShowEvent* event) override;
  void show_choices();

  Medium medium_ = Medium::images;
  std::optional<TaskKind> task_;
  std::vector<SavedPreset> presets_;
  QComboBox* choices_ = choice_field("Preset");
  Background reader_;
};

}  // namespace halftune
