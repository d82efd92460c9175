#pragma once

#include "project/project.h"
#include "project/schema.h"
#include "run/engine.h"
#include "ui/state/edits.h"

namespace halftune {

// What decides which settings a project has.
struct ProjectKind {
  Medium medium = Medium::images;
  TaskKind task = TaskKind::lora;
  const FamilySpec* family = nullptr;  // null until the model has been read

  bool heeds(const Setting& setting) const {
    return setting.applies_to(medium, task) && setting.applies_to(family);
  }
  bool operator==(const ProjectKind&) const = default;
};

// The open project. Its settings are always valid, and every edit is saved at once.
class ProjectDocument final : public QObject {
  Q_OBJECT

 public:
  ProjectDocument(const Engine& engine, Edits& edits, Notices& notices)
      : engine_(engine), edits_(edits), notices_(notices) {}

  bool is_open() const { return !project_.file.empty(); }
  const Project& project() const { return project_; }
  const Settings& settings() const { return project_.settings; }
  void open(Project project);

  Medium medium() const { return medium_; }
  ProjectKind kind() const { return {medium_, settings().task, family_}; }
  // For when the model may have arrived, or gone, while its path stayed the same.
  void find_medium();

  // Both throw InputError, and then change nothing.
  void set(const Setting& setting, const SettingValue& value, std::size_t dataset = 0);
  void edit(const QString& description, const std::function<void(Settings&)>& change);
  // An edit of the Dataset page, which may change the excluded images and the system message.
  void edit_datasets(const QString& description,
                     const std::function<void(std::vector<DatasetSettings>&)>& change);
  // Of each dataset in that folder that has none. No Undo takes it back.
  void set_edits_file(const fs::path& folder, const fs::path& file);

  // Writes what is unsaved, and takes in what another program has changed in the file.
  void synchronise();
  bool has_unsaved_edits() const;
  // Whether the file could not be read or written at the last try.
  bool out_of_step() const { return out_of_step_; }

 Q_SIGNALS:
  void opened();
  void changed();
  void medium_changed();
  void family_changed();
  // By `set`, which has also carried the change into the preview prompts.
  void trigger_changed(std::size_t dataset, const std::string& before);

 private:
  void find_family();
  void replace_settings(const QString& description, const Settings& settings);
  void adopt(const Settings& wanted);
  void take_in(const Settings& in_file);
  void report(const QString& problem);

  const Engine& engine_;
  Edits& edits_;
  Notices& notices_;
  Project project_;
  Medium medium_ = Medium::images;
  const FamilySpec* family_ = nullptr;
  Settings saved_;
  std::shared_ptr<Settings> last_written_;  // the writer's thread alone looks inside
  int saves_under_way_ = 0;
  bool out_of_step_ = false;
  Background family_reader_;
};

}  // namespace halftune
