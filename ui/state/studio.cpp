#include "ui/state/studio.h"

#include <QApplication>
#include <QFileInfo>
#include <algorithm>

#include "run/new_project.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* opening_topic = "opening";

QString key_behind(const QString& message, const Settings& settings) {
  QString first_named;
  for (const Setting& setting : schema()) {
    const QString key = to_qt(setting.key);
    if (!key.contains('.') || !message.contains(key)) continue;
    if (first_named.isEmpty() || message.indexOf(key) < message.indexOf(first_named)) first_named = key;
  }
  // A message about a file begins with its path. The longest is the most exact.
  QString longest_path;
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    const SettingValue value = setting.read(settings, dataset);
    if (setting.field.kind != SettingKind::path || !std::holds_alternative<std::string>(value)) return;
    const QString path = to_qt(std::get<std::string>(value));
    if (message.startsWith(path) && path.size() > longest_path.size()) {
      longest_path = path;
      first_named = to_qt(setting.numbered_key(dataset));
    }
  });
  return first_named;
}

}  // namespace

Studio::Studio(const Engine& core, Download downloader) : engine(core), download(std::move(downloader)) {
  connect(&library, &PictureLibrary::files_changed, &check, &ProjectCheck::repeat);
  connect(&queue, &QueueWatch::runner_ended, this, &Studio::look_for_newer_run);
  connect(this, &Studio::page_wanted, this, &Studio::look_for_newer_run);
  connect(&run, &RunSession::state_changed, &check, [this] {
    // The run may have downloaded the model.
    if (!check.report() || !check.report()->awaits_download()) return;
    document.find_medium();
    check.repeat();
  });
  connect(&run, &RunSession::state_changed, &library, [this] {
    // The run may have drawn class pictures.
    if (run.state() != RunState::preparing && std::ranges::any_of(document.settings().datasets, is_drawn))
      library.relist();
  });
  connect(&run, &RunSession::state_changed, &follower_, &Background::cancel);
}

void Studio::open_project(const fs::path& path, const Then& then) {
  when_saved([=, this] { load_and_open(path, then); },
             [=, this] {
               notices.post({.topic = opening_topic,
                             .text = "The open project has edits that cannot be saved.",
                             .ways_forward = {{"Try again", [=, this] { open_project(path, then); }},
                                              {"Discard them", [=, this] { load_and_open(path, then); }}}});
             });
}

void Studio::load_and_open(const fs::path& path, const Then& then) {
  loader_.replace(
      [this, path] {
        const Project project = load_project(path);
        return std::pair(project, latest_log(project, engine.medium(project.settings)));
      },
      [this, then](std::pair<Project, RunLog> loaded) {
        notices.withdraw(opening_topic);
        preferences.remember_project(loaded.first.file);
        Q_EMIT recent_projects_changed();
        document.open(std::move(loaded.first));
        run.show(std::move(loaded.second));
        then();
      },
      [this, path](const QString& problem) {
        const Choice forget{"Remove from recent projects", [this, path] {
                              preferences.forget_project(path);
                              Q_EMIT recent_projects_changed();
                            }};
        const Choice mend{"Open the file", [path] { open_outside(path); }};
        notices.post({.topic = opening_topic,
                      .text = problem,
                      .ways_forward = {QFileInfo::exists(to_qt(path)) ? mend : forget}});
      });
}

void Studio::show_stored_run(std::int64_t id, const Then& then) {
  loader_.replace(
      [id] { return stored_log(History(), id); },
      [this, then](RunLog log) {
        if (run.active()) return;
        run.show(std::move(log));
        then();
      },
      [this](const QString& problem) { notices.post({.topic = opening_topic, .text = problem}); });
}

void Studio::open_demo(Medium medium, fs::path folder) {
  const std::string name = medium == Medium::text ? "text-demo" : "demo";
  if (folder.empty()) folder = preferences.projects_folder() / name;
  const Then train = [this] {
    Q_EMIT page_wanted(Page::training);
    if (!run.log().exists()) Q_EMIT run_wanted();
  };
  loader_.replace(
      [folder, medium] { return copy_demo(folder, medium); },
      [this, train](const fs::path& file) { open_project(file, train); },
      [=, this](const QString& problem) {
        const auto choose = [=, this] {
          choose_folder(
              QApplication::activeWindow(), "A folder for the demo",
              [=, this](const fs::path& other) { open_demo(medium, other / ("halftune-" + name)); });
        };
        notices.post(
            {.topic = opening_topic, .text = problem, .ways_forward = {{"Choose a folder", choose}}});
      });
}

void Studio::undo() {
  Q_EMIT about_to_save();
  edits.undo.undo();
}

void Studio::look_again() {
  if (!document.is_open()) return;
  document.synchronise();
  document.find_medium();
  library.save();
  library.relist();
  check.problem().isEmpty() ? check.repeat_if_texts_changed() : check.repeat();
  look_for_newer_run();
}

bool Studio::shows_own_run() const {
  return document.is_open() && (!run.log().exists() || run.log().project.file == document.project().file);
}

// The queue and the command line train too.
void Studio::look_for_newer_run() {
  if (run.active() || !shows_own_run()) return;
  const bool live = run.log().stored_status == RunStatus::running;
  follower_.replace([project = document.project(),
                     since = live ? 0 : run.log().as_of] { return log_newer_than(project, since); },
                    [this](std::optional<RunLog> log) {
                      if (log) run.show(std::move(*log));
                    });
}

void Studio::when_saved(const Then& then, const Then& unsaved) { save_then(then, unsaved, 3); }

void Studio::save_then(const Then& then, const Then& unsaved, int tries) {
  Q_EMIT about_to_save();
  document.synchronise();
  library.save();
  edits.writer.append([] {},
                      [=, this] {
                        if (!document.has_unsaved_edits() && !library.has_unsaved_edits()) return then();
                        // An edit may have come in meanwhile.
                        if (edits.writer.busy() && tries > 1) return save_then(then, unsaved, tries - 1);
                        if (unsaved) unsaved();
                      });
}

void Studio::when_ready(const Then& then) {
  when_saved([this, then] {
    if (document.out_of_step()) return;
    notices.withdraw("refused");
    if (refused_keys.empty()) return then();
    notices.post({.topic = "refused", .mood = Mood::warning, .text = "Correct the marked setting first."});
    Q_EMIT setting_wanted(*refused_keys.begin());
  });
}

Choice Studio::way_to_settings(const QString& message) {
  const QString key = key_behind(message, document.settings());
  return {key.isEmpty() ? "Open the settings" : "Show the setting",
          [this, key] { Q_EMIT setting_wanted(key); }};
}

}  // namespace halftune
