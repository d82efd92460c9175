#pragma once

#include <set>

#include "run/machine.h"
#include "ui/state/image_library.h"
#include "ui/state/preferences.h"
#include "ui/state/project_check.h"
#include "ui/state/queue_watch.h"
#include "ui/state/run_session.h"

namespace halftune {

enum class Page { start, dataset, settings, training, previews, history, queue };

// Everything that the pages share. They never know each other.
class Studio final : public QObject {
  Q_OBJECT

 public:
  using Then = std::function<void()>;

  // Fetches a model that is named by id, unless the cache holds it. Blocks, and throws as the engine does.
  using Download = std::function<void(const ModelSettings&, const std::function<void(ProgressEvent)>&,
                                      const std::stop_token&)>;

  using FindMachine = std::function<Machine()>;

  Studio(const Engine& core, Download downloader, FindMachine finder);

  // Each reads in the background, and posts a notice if it cannot.
  void open_project(const fs::path& path, const Then& then);
  // With its project, if that still loads. The run stays in view, even when the project has a newer one.
  void open_run(const StoredRun& stored, const Then& then);
  void open_job(const QueuedJob& job);
  // With no folder, the one among the user's projects. Trains it, unless that has been done.
  void open_demo(Medium medium, fs::path folder = {});

  // Of the run in view, on the Results page.
  void show_step(std::int64_t step);

  // Of the page in view, which then shows what has changed. What is being typed counts as the last edit.
  void undo() { retrace(&QUndoGroup::undo); }
  void redo() { retrace(&QUndoGroup::redo); }

  // Takes in what other programs have changed.
  void look_again();

  // Whether a project is open, and the run in view, if any, is of that project.
  bool shows_own_run() const;
  // Whether the user has picked the run in view from the history or the queue.
  bool shows_chosen_run() const { return run_is_chosen_ && run.log().stored_id.has_value(); }
  // Null unless the queue is training a run other than that in view.
  const QueuedJob* job_out_of_view() const;
  // Of the run in view, or else of the open project.
  Medium run_medium() const { return run.log().exists() ? run.log().medium : document.medium(); }

  // Saves every edit, also those still being typed. `unsaved` runs instead if any cannot be.
  void when_saved(const Then& then, const Then& unsaved = {});
  // The same, but not while a setting's editor holds a value that was refused.
  void when_ready(const Then& then);

  // Leads to the setting that a failure's message is about.
  Choice way_to_settings(const QString& message);

  const Engine& engine;
  const Download download;
  const FindMachine find_machine;
  Preferences preferences;
  Notices notices;
  Edits edits;
  ProjectDocument document{engine, edits, notices};
  ImageLibrary library{document, edits, notices};
  ProjectCheck check{engine, document};
  RunSession run{engine};
  QueueWatch queue{notices};
  std::set<QString> refused_keys;

 Q_SIGNALS:
  void page_wanted(halftune::Page page);
  // An empty key shows the page as it is.
  void setting_wanted(const QString& key);
  // Selects it on the Dataset page, which must be in view.
  void image_wanted(const fs::path& path);
  void run_wanted();
  void step_wanted(std::int64_t step);
  // To be compared on the History page.
  void runs_wanted(const std::vector<std::int64_t>& ids);
  // What Undo or Redo has just changed.
  void settings_restored(const QStringList& keys);
  void images_restored(const std::set<fs::path>& paths);
  // Editors hand in what is being typed.
  void about_to_save();
  void recent_projects_changed();

 private:
  void load_and_open(const fs::path& path, const Then& then);
  void look_for_newer_run();
  void look_at_running_run();
  void follow_page(Page page);
  void show_stored_run(std::int64_t id, const Then& then);
  void retrace(void (QUndoGroup::*move)());
  void offer_new_trigger(std::size_t dataset, const std::string& before);
  void save_then(const Then& then, const Then& unsaved, int tries);

  Page page_ = Page::start;
  bool run_is_chosen_ = false;
  QTimer run_poll_;
  Background loader_;
  Background follower_;
};

}  // namespace halftune
