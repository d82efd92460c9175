#include "ui/state/project_document.h"

#include <algorithm>
#include <utility>

#include "project/project_edit.h"
#include "project/snapshot.h"
#include "project/validation.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* project_file_topic = "project file";

bool differ(const Settings& one, const Settings& other) { return !compare_settings(one, other).empty(); }

bool same_inputs(const Settings& one, const Settings& other) {
  return one.model.path == other.model.path &&
         std::ranges::equal(one.datasets, other.datasets, {}, &DatasetSettings::path, &DatasetSettings::path);
}

}  // namespace

void ProjectDocument::open(Project project) {
  project_ = std::move(project);
  saved_ = settings();
  last_written_ = std::make_shared<Settings>(saved_);
  out_of_step_ = false;
  edits_.undo.clear();
  notices_.withdraw(project_file_topic);
  const Medium before = std::exchange(medium_, engine_.medium(settings()));
  Q_EMIT opened();
  if (medium_ != before) Q_EMIT medium_changed();
  Q_EMIT changed();
}

void ProjectDocument::find_medium() {
  const Medium found = engine_.medium(settings());
  if (std::exchange(medium_, found) != found) Q_EMIT medium_changed();
}

void ProjectDocument::set(const Setting& setting, const SettingValue& value, std::size_t dataset) {
  edit(to_qt(setting.label), [&](Settings& settings) {
    assign(settings, setting, value, dataset);
    if (!setting.excludes.empty() && !std::holds_alternative<Unset>(value)) {
      assign(settings, *find_setting(setting.excludes), Unset());
    }
  });
}

void ProjectDocument::edit(const QString& description, const std::function<void(Settings&)>& change) {
  Settings edited = settings();
  change(edited);
  validate(edited);
  replace_settings(description, edited);
}

void ProjectDocument::replace_settings(const QString& description, const Settings& settings) {
  if (!differ(settings, project_.settings)) return;
  const auto setter = [this](const Settings& wanted) {
    return [this, wanted] {
      if (!same_inputs(std::exchange(project_.settings, wanted), wanted)) find_medium();
      synchronise();
      Q_EMIT changed();
    };
  };
  edits_.push(description, setter(settings), setter(project_.settings));
}

bool ProjectDocument::has_unsaved_edits() const { return differ(settings(), saved_); }

void ProjectDocument::synchronise() {
  if (!is_open()) return;
  ++saves_under_way_;
  edits_.writer.append(
      [project = project_, last_written = last_written_] {
        Settings in_file = differ(project.settings, *last_written) ? save_changes(project, *last_written)
                           : fs::exists(project.file)              ? load_project(project.file).settings
                                                                   : project.settings;
        *last_written = project.settings;
        return in_file;
      },
      [this, last_written = last_written_](const Settings& in_file) {
        // A later save knows better, and another project has no use for the answer.
        if (--saves_under_way_ == 0 && last_written == last_written_) take_in(in_file);
      },
      [this](const QString& problem) {
        --saves_under_way_;
        report(problem);
      });
}

void ProjectDocument::take_in(const Settings& in_file) {
  saved_ = in_file;
  last_written_ = std::make_shared<Settings>(in_file);
  out_of_step_ = false;
  notices_.withdraw(project_file_topic);
  replace_settings("changes made outside Halftune", in_file);
}

void ProjectDocument::report(const QString& problem) {
  out_of_step_ = true;
  const QString lead = has_unsaved_edits() ? "Your settings are kept here, but are not saved yet. "
                                           : "The project file has changed and cannot be read. ";
  notices_.post({.topic = project_file_topic,
                 .text = lead + problem,
                 .ways_forward = {{"Try again", [this] { synchronise(); }},
                                  {"Open the file", [this] { open_outside(project_.file); }}}});
}

}  // namespace halftune
