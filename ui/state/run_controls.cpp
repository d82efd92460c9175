#include "ui/state/run_controls.h"

#include <QKeySequence>
#include <QStringList>

#include "project/model_defaults.h"
#include "project/snapshot.h"
#include "project/validation.h"
#include "run/check_totals.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* run_topic = "run";

// The run's own settings, but with the present value of each that may change on a resume.
Project with_allowed_changes(Project run, const Settings& present) {
  run.settings.datasets = present.datasets;
  for (const Setting& setting : schema()) {
    if (!setting.may_change_on_resume || setting.per_dataset() || setting.key == "output.dir") continue;
    assign(run.settings, setting, setting.read(present));
  }
  return run;
}

QString listed_changes(const std::vector<SettingChange>& changes) {
  QStringList lines;
  for (const SettingChange& change : changes) {
    const Setting* setting = find_setting(change.key);
    lines << to_qt(setting != nullptr ? setting->label : change.key) + ": " + to_qt(change.before).left(80) +
                 " → " + to_qt(change.after).left(80);
  }
  return lines.join('\n');
}

std::vector<Choice> ways_to_results(Studio& studio, const FinishedEvent& event) {
  const auto show = [&studio](std::int64_t step) { return [&studio, step] { studio.show_step(step); }; };
  std::vector<Choice> ways{{"See the results", show(event.step)}};
  if (event.suggestion && event.suggestion->step != event.step)
    ways.push_back({"See the suggested step", show(event.suggestion->step)});
  ways.push_back(
      {"Open the folder", [result = fs::path(event.exported)] { open_outside(result.parent_path()); }});
  return ways;
}

}  // namespace

RunControls::RunControls(Studio& studio, QWidget* window) : studio_(studio), window_(window) {
  const auto sender_of = [this](Command command) { return [this, command] { studio_.run.send(command); }; };
  start =
      make_action("&Start training", "play-fill", "Ctrl+R", "Train from step 1. Earlier results are kept.",
                  [this] { studio_.when_ready([this] { run_again(studio_.document.project()); }); });
  resume = make_action("&Resume", "skip-end-fill", "Ctrl+Shift+R", "Continue this run", [this] {
    if (studio_.run.shown_state() != RunState::idle) return studio_.run.send(Command::resume);
    studio_.when_ready([this] { when_machine_is_free([this] { resume_shown_run(); }); });
  });
  pause = make_action("&Pause", "pause-fill", "Ctrl+P", "Wait after this step", sender_of(Command::pause));
  stop = make_action("S&top", "stop-fill", "Ctrl+.", "Save and stop. The run can be resumed.",
                     sender_of(Command::stop));
  save = make_action("Save &now", "save", "Ctrl+Shift+S", "Save this step", sender_of(Command::save));
  preview = make_action("Pre&view now", "camera", "Ctrl+Shift+P", "Make previews of this step",
                        sender_of(Command::preview));

  connect(&studio, &Studio::run_wanted, start, &QAction::trigger);
  connect(&studio.run, &RunSession::state_changed, this, &RunControls::follow_state);
  connect(&studio.document, &ProjectDocument::changed, this, &RunControls::follow_state);
  connect(&studio.run, &RunSession::finished, this, &RunControls::announce);
  connect(&studio.run, &RunSession::replaced, this, [this] { studio_.notices.withdraw(run_topic); });
  connect(&studio.run, &RunSession::cannot_save, this, [this](const QString& problem) {
    if (problem.isEmpty()) return studio_.notices.withdraw(run_topic);
    studio_.notices.post(
        {.topic = run_topic,
         .text = problem + " The run is waiting in memory, and goes on by itself once that is mended.",
         .ways_forward = {{"Try again", [this] { studio_.run.send(Command::save); }},
                          {"End without saving", [this] { studio_.run.give_up_saving(); }}},
         .outlives_the_project = true});
  });
  follow_state();
}

QAction* RunControls::make_action(const QString& text, const QString& icon, const QString& keys,
                                  const QString& tip, const std::function<void()>& act) {
  auto* action = new QAction(themed_icon(icon), text, this);
  action->setShortcut(QKeySequence(keys));
  action->setToolTip(tip);
  connect(action, &QAction::triggered, this, act);
  return action;
}

bool RunControls::can_resume() const {
  const RunLog& log = studio_.run.log();
  if (log.stored_status == RunStatus::running || (!log.started && log.checkpoints.empty())) return false;
  const bool completed = log.stored_status == RunStatus::completed ||
                         (log.finished && log.finished->status == Outcome::completed);
  // More steps extend a finished run.
  return !completed || (studio_.shows_own_run() && studio_.document.settings().train.steps > log.step());
}

void RunControls::follow_state() {
  const RunState state = studio_.run.shown_state();
  const bool idle = state == RunState::idle;
  const bool held = state == RunState::paused || state == RunState::pausing;
  start->setEnabled(studio_.document.is_open());
  start->setVisible(idle);
  resume->setVisible(held || (idle && can_resume()));
  pause->setEnabled(state == RunState::training);
  pause->setVisible(!idle && !held);
  stop->setVisible(!idle);
  for (QAction* action : {save, preview}) {
    action->setEnabled(held || state == RunState::training);
    action->setVisible(!idle);
  }
}

void RunControls::when_machine_is_free(const Studio::Then& then) {
  studio_.notices.withdraw(run_topic);
  if (!studio_.queue.running()) return then();
  ask(window_, "The queue is training",
      "Two runs at once may not fit in memory. Add this one to the queue, or stop the queue first.",
      {{"Show the queue", [this] { Q_EMIT studio_.page_wanted(Page::queue); }}, {"Cancel", {}}});
}

void RunControls::run_again(const Project& project) {
  when_machine_is_free([this, project] {
    studio_.run.start(project);
    Q_EMIT studio_.page_wanted(Page::training);
  });
}

void RunControls::resume_shown_run() {
  const RunLog& log = studio_.run.log();
  if (!log.stored_id || log.stored_status == RunStatus::completed) return choose_settings_and_resume();
  // A later run may have taken over its name.
  history_.replace(
      [id = *log.stored_id]() -> QString {
        try {
          History().resume_request(id);
          return {};
        } catch (const InputError& refusal) {
          return refusal.what();
        }
      },
      [this](const QString& refusal) {
        refusal.isEmpty() ? choose_settings_and_resume()
                          : studio_.notices.post({.topic = run_topic, .text = refusal});
      },
      [this](const QString&) { choose_settings_and_resume(); });
}

void RunControls::choose_settings_and_resume() {
  const auto resumer = [this](const Project& project) {
    return [this, project] {
      studio_.run.resume(project);
      Q_EMIT studio_.page_wanted(Page::training);
    };
  };
  const Project& own = studio_.run.log().project;
  if (!studio_.shows_own_run()) return resumer(own)();
  const Settings present = with_defaults_of(studio_.document.settings(), own.settings);
  const Project changed = with_allowed_changes(own, present);
  const std::vector<SettingChange> allowed = compare_settings(own.settings, changed.settings);
  std::vector<SettingChange> fixed = compare_settings(changed.settings, present);
  std::erase_if(fixed, [](const SettingChange& change) { return change.key == "output.name"; });
  if (allowed.empty() && fixed.empty()) return resumer(own)();

  QString detail = listed_changes(allowed);
  std::vector<Choice> choices{{"Resume as it was", resumer(own)}, {"Cancel", {}}};
  if (!allowed.empty()) choices.insert(choices.begin(), {"Resume with the changes", resumer(changed)});
  if (!fixed.empty()) {
    detail += "\n\nOnly a new run can take these:\n" + listed_changes(fixed);
    choices.insert(choices.end() - 1, {"Start a new run", [this] { start->trigger(); }});
  }
  ask(window_, "The project's settings differ from this run's", detail.trimmed(), choices);
}

void RunControls::try_again() {
  if (can_resume() && studio_.run.log().saved_step > 0) return resume->trigger();
  studio_.shows_own_run() ? start->trigger() : run_again(studio_.run.log().project);
}

void RunControls::announce(const FinishedEvent& event) {
  studio_.notices.withdraw(run_topic);
  if (event.status == Outcome::completed) {
    const fs::path result = event.exported;
    const QString noun = to_qt(result_title(studio_.run.log().project.settings));
    QString text = "Training has finished. Your " + noun + " is " + readable_path(result);
    if (const auto& suggested = event.suggestion; suggested && suggested->step != event.step)
      text += ". Step " + readable_count(suggested->step) +
              " may be better: " + readable_path(suggested->exported);
    studio_.notices.post({.topic = run_topic,
                          .mood = Mood::good,
                          .text = text,
                          .ways_forward = ways_to_results(studio_, event)});
  } else if (event.status == Outcome::failed) {
    const std::int64_t saved = studio_.run.log().saved_step;
    const QString problem = to_qt(event.error);
    Notice notice{.topic = run_topic, .text = problem};
    if (saved > 0) notice.text += " Step " + readable_count(saved) + " is saved.";
    if (studio_.shows_own_run()) notice.ways_forward.push_back(studio_.way_to_settings(problem));
    notice.ways_forward.push_back({"Try again", [this] { try_again(); }});
    studio_.notices.post(notice);
  }
}

}  // namespace halftune
