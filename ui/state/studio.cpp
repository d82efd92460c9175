#include "ui/state/studio.h"

#include <QApplication>
#include <QFileInfo>
#include <algorithm>

#include "base/error.h"
#include "project/snapshot.h"
#include "run/new_project.h"
#include "text/unicode.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* opening_topic = "opening";
constexpr const char* trigger_topic = "trigger";

bool is_run_of(const QueuedJob& job, std::optional<std::int64_t> id, const Project& run) {
  return job.run != 0 ? id == job.run : run.file == job.project && run.settings.output.name == job.name;
}

// For each image, its caption and whether it is excluded.
std::map<fs::path, std::pair<std::string, bool>> image_edits(const ImageLibrary& library,
                                                             const Settings& settings) {
  std::set<std::pair<std::size_t, std::string>> excluded;
  for (std::size_t dataset = 0; dataset < settings.datasets.size(); ++dataset) {
    for (const std::string& name : settings.datasets[dataset].exclude) excluded.emplace(dataset, name);
  }
  std::map<fs::path, std::pair<std::string, bool>> all;
  for (const LibraryImage& image : library.images())
    all[image.path] = {image.caption, excluded.contains({image.dataset, image.name})};
  return all;
}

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

Studio::Studio(const Engine& core, Download downloader, FindMachine finder)
    : engine(core), download(std::move(downloader)), find_machine(std::move(finder)) {
  connect(&library, &ImageLibrary::files_changed, &check, &ProjectCheck::repeat);
  connect(&queue, &QueueWatch::runner_ended, this, &Studio::look_for_newer_run);
  connect(this, &Studio::page_wanted, this, &Studio::follow_page);
  connect(&document, &ProjectDocument::trigger_changed, this, &Studio::offer_new_trigger);
  connect(&document, &ProjectDocument::changed, this, [this] { notices.withdraw(trigger_topic); });
  connect(&run_poll_, &QTimer::timeout, this, &Studio::look_at_running_run);
  run_poll_.start(1000);
  connect(&run, &RunSession::state_changed, &check, [this] {
    // The run may have downloaded the model.
    if (!check.report() || !check.report()->awaits_download()) return;
    document.find_medium();
    check.repeat();
  });
  connect(&run, &RunSession::state_changed, &library, [this] {
    // The run may have generated regularization images.
    if (run.state() != RunState::preparing && std::ranges::any_of(document.settings().datasets, is_generated))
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
        if (loaded.first.file != document.project().file) notices.withdraw_those_of_the_project();
        run_is_chosen_ = false;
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

void Studio::open_run(const StoredRun& stored, const Then& then) {
  const Then show_run = [this, id = stored.id, then] { show_stored_run(id, then); };
  if (stored.project.file == document.project().file) return show_run();
  loader_.replace([file = stored.project.file] { return load_project(file).file; },
                  [this, show_run](const fs::path& file) { open_project(file, show_run); },
                  [show_run](const QString&) { show_run(); });
}

void Studio::open_job(const QueuedJob& job) {
  loader_.replace(
      [job] {
        for (const StoredRun& stored : History().runs()) {
          if (is_run_of(job, stored.id, stored.project)) return stored;
        }
        throw InputError("The history has no run of the job ", job.name, ".");
      },
      [this](const StoredRun& stored) {
        const Page page = stored.status == RunStatus::completed ? Page::previews : Page::training;
        open_run(stored, [this, page, live = stored.status == RunStatus::running] {
          Q_EMIT page_wanted(page);
          // Whoever watches the queue goes on to its next job.
          if (live) run_is_chosen_ = false;
        });
      },
      [this](const QString& problem) { notices.post({.topic = opening_topic, .text = problem}); });
}

const QueuedJob* Studio::job_out_of_view() const {
  const QueuedJob* job = queue.running_job();
  return job == nullptr || job->steps == 0 || is_run_of(*job, run.log().stored_id, run.log().project)
             ? nullptr
             : job;
}

void Studio::show_step(std::int64_t step) {
  Q_EMIT page_wanted(Page::previews);
  // No newer run takes its place.
  follower_.cancel();
  Q_EMIT step_wanted(step);
}

void Studio::show_stored_run(std::int64_t id, const Then& then) {
  loader_.replace(
      [id] { return stored_log(History(), id); },
      [this, then](RunLog log) {
        if (run.active()) return;
        notices.withdraw(opening_topic);
        run_is_chosen_ = true;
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

void Studio::retrace(void (QUndoGroup::*move)()) {
  Q_EMIT about_to_save();
  const Settings before = document.settings();
  if (page_ == Page::settings) {
    (edits.in_view.*move)();
    QStringList keys;
    for (const SettingChange& change : compare_settings(before, document.settings()))
      keys << to_qt(change.key);
    Q_EMIT settings_restored(keys);
    return;
  }
  auto earlier = image_edits(library, before);
  (edits.in_view.*move)();
  std::set<fs::path> paths;
  for (const auto& [path, edit] : image_edits(library, document.settings())) {
    if (earlier[path] != edit) paths.insert(path);
  }
  Q_EMIT images_restored(paths);
}

// They are the user's files, and may use the old words in another sense.
void Studio::offer_new_trigger(std::size_t dataset, const std::string& before) {
  const std::string trigger = document.settings().datasets.at(dataset).trigger;
  const auto outdated = [=, this] {
    std::vector<const LibraryImage*> found;
    for (const LibraryImage& image : library.images()) {
      const std::string& caption = image.caption_in_use();
      if (image.dataset == dataset && !trim(before).empty() && contains_words(caption, before) &&
          (trigger.empty() || !contains_words(caption, trigger)))
        found.push_back(&image);
    }
    return found;
  };
  const std::int64_t count = std::ssize(outdated());
  if (count == 0) return;
  const auto replace = [=, this] {
    Q_EMIT page_wanted(Page::dataset);
    library.change_captions(
        "changing the trigger words", outdated(),
        [=](const std::string& caption) { return with_phrase_replaced(caption, before, trigger); },
        [this](std::int64_t changed) {
          notices.post({trigger_topic, Mood::good, "Changed " + counted(changed, "caption") + '.'});
        });
  };
  notices.post(
      {.topic = trigger_topic,
       .mood = Mood::warning,
       .text = "The old trigger, “" + to_qt(before) + "”, is still in " + counted(count, "caption") + '.',
       .ways_forward = {{trigger.empty() ? "Remove it there" : "Replace it there", replace}}});
}

void Studio::follow_page(Page page) {
  page_ = page;
  edits.in_view.setActiveStack(page == Page::dataset    ? &edits.of_dataset
                               : page == Page::settings ? &edits.of_settings
                                                        : nullptr);
  look_for_newer_run();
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
  if (run.active() || !shows_own_run() || shows_chosen_run()) return;
  const bool live = run.log().stored_status == RunStatus::running;
  follower_.replace([project = document.project(),
                     since = live ? 0 : run.log().as_of] { return log_newer_than(project, since); },
                    [this](std::optional<RunLog> log) {
                      if (log) run.show(std::move(*log));
                    });
}

void Studio::look_at_running_run() {
  if (run.active() || follower_.busy() || loader_.busy()) return;
  const RunLog& log = run.log();
  if (log.stored_status == RunStatus::running && log.stored_id) {
    // Every step is read again, so a long run is looked at less often.
    run_poll_.setInterval(static_cast<int>(1000 + std::min<std::int64_t>(log.step() / 10, 9000)));
    return follower_.append([id = *log.stored_id] { return stored_log(History(), id); },
                            [this](RunLog newer) { run.show(std::move(newer)); },
                            // The History page says what is wrong with the database.
                            [](const QString&) {});
  }
  run_poll_.setInterval(1000);
  const QueuedJob* job = job_out_of_view();
  if (page_ != Page::training || job == nullptr) return;
  document.is_open() ? look_for_newer_run() : open_job(*job);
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
