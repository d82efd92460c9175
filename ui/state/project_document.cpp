#include "ui/state/project_document.h"

#include <algorithm>
#include <utility>

#include "data/images/captions.h"
#include "project/project.h"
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

// The same dataset at another time, when others may have come or gone. Null if it was not there.
const DatasetSettings* counterpart(const Settings& of, std::size_t index, const Settings& among) {
  const fs::path& path = of.datasets[index].path;
  if (index < among.datasets.size() && among.datasets[index].path == path) return &among.datasets[index];
  const auto found = std::ranges::find(among.datasets, path, &DatasetSettings::path);
  return found == among.datasets.end() ? nullptr : &*found;
}

// `result`, with those of the Dataset page's settings that the step changes, and the present ones elsewhere.
// Both pages edit them, and neither's Undo may take back the other's edits.
Settings with_shared_keys(Settings result, const Settings& present, const Settings& from,
                          const Settings& to) {
  for (std::size_t index = 0; index < result.datasets.size(); ++index) {
    const DatasetSettings* before = counterpart(result, index, from);
    const DatasetSettings* after = counterpart(result, index, to);
    const auto carry = [&]<typename Value>(Value DatasetSettings::* key) {
      const bool edited = before != nullptr && after != nullptr && before->*key != after->*key;
      if (const DatasetSettings* source = edited ? after : counterpart(result, index, present))
        result.datasets[index].*key = Value(source->*key);
    };
    carry(&DatasetSettings::exclude);
    carry(&DatasetSettings::system);
    carry(&DatasetSettings::edits);
  }
  return result;
}

// Previews that ask for the old words would show nothing of what is learned.
void carry_trigger_into_prompts(Settings& edited, const std::string& before, std::size_t dataset) {
  const std::string& trigger = edited.datasets.at(dataset).trigger;
  const bool still_used = std::ranges::count(edited.datasets, before, &DatasetSettings::trigger) > 0;
  for (std::string& prompt : edited.preview.prompts) {
    if (trim(before).empty()) {
      if (dataset == 0) prompt = with_trigger(prompt, trigger);
    } else if (!still_used) {
      prompt = with_phrase_replaced(prompt, before, trigger);
    }
  }
  std::erase(edited.preview.prompts, "");
}

}  // namespace

void ProjectDocument::open(Project project) {
  project_ = std::move(project);
  saved_ = settings();
  last_written_ = std::make_shared<Settings>(saved_);
  out_of_step_ = false;
  for (QUndoStack* history : edits_.in_view.stacks()) history->clear();
  notices_.withdraw(project_file_topic);
  const Medium before = std::exchange(medium_, engine_.medium(settings()));
  family_ = nullptr;
  find_family();
  Q_EMIT opened();
  if (medium_ != before) Q_EMIT medium_changed();
  Q_EMIT changed();
}

void ProjectDocument::find_medium() {
  const Medium found = engine_.medium(settings());
  if (std::exchange(medium_, found) != found) {
    family_ = nullptr;
    Q_EMIT medium_changed();
  }
  find_family();
}

void ProjectDocument::find_family() {
  family_reader_.replace([&engine = engine_, model = settings().model] { return engine.family(model); },
                         [this](const FamilySpec* found) {
                           if (std::exchange(family_, found) != found) Q_EMIT family_changed();
                         });
}

void ProjectDocument::set(const Setting& setting, const SettingValue& value, std::size_t dataset) {
  const Settings before = settings();
  bool new_trigger = false;
  edit(to_qt(setting.label), [&](Settings& edited) {
    assign(edited, setting, value, dataset);
    if (!setting.excludes.empty() && !std::holds_alternative<Unset>(value)) {
      assign(edited, *find_setting(setting.excludes), Unset());
    }
    if (setting.key == "dataset.trigger") {
      const DatasetSettings& old = before.datasets.at(dataset);
      new_trigger =
          medium_ == Medium::images && !old.prior && old.trigger != edited.datasets[dataset].trigger;
      if (new_trigger) carry_trigger_into_prompts(edited, old.trigger, dataset);
    } else if (edited.task == TaskKind::embedding && embedding_token(edited) != embedding_token(before)) {
      for (std::string& prompt : edited.preview.prompts)
        prompt = with_phrase_replaced(prompt, embedding_token(before), embedding_token(edited));
    }
  });
  if (new_trigger) Q_EMIT trigger_changed(dataset, before.datasets[dataset].trigger);
}

void ProjectDocument::set_edits_file(const fs::path& folder, const fs::path& file) {
  Settings edited = settings();
  for (DatasetSettings& dataset : edited.datasets) {
    if (dataset.path == folder && dataset.edits.empty()) dataset.edits = file;
  }
  adopt(edited);
}

void ProjectDocument::edit_datasets(const QString& description,
                                    const std::function<void(std::vector<DatasetSettings>&)>& change) {
  Settings edited = settings();
  change(edited.datasets);
  if (!differ(edited, settings())) return;
  const auto step = [this](const Settings& from, const Settings& to) {
    return [this, from, to] { adopt(with_shared_keys(settings(), settings(), from, to)); };
  };
  Edits::push(edits_.of_dataset, description, step(settings(), edited), step(edited, settings()));
}

void ProjectDocument::edit(const QString& description, const std::function<void(Settings&)>& change) {
  Settings edited = settings();
  change(edited);
  validate(edited);
  replace_settings(description, edited);
}

void ProjectDocument::replace_settings(const QString& description, const Settings& settings) {
  if (!differ(settings, project_.settings)) return;
  const auto step = [this](const Settings& from, const Settings& to) {
    return [this, from, to] { adopt(with_shared_keys(to, project_.settings, from, to)); };
  };
  Edits::push(edits_.of_settings, description, step(project_.settings, settings),
              step(settings, project_.settings));
}

void ProjectDocument::adopt(const Settings& wanted) {
  if (!same_inputs(std::exchange(project_.settings, wanted), wanted)) find_medium();
  synchronise();
  Q_EMIT changed();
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
