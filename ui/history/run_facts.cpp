#include "ui/history/run_facts.h"

#include <QHeaderView>
#include <algorithm>
#include <cmath>

#include "history/history.h"
#include "run/check_totals.h"
#include "run/preference_text.h"
#include "ui/common/context_menu.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/history/run_columns.h"

namespace halftune {
namespace {

constexpr const char* note_topic = "note";

QString unquoted(const std::string& value) {
  const QString text = to_qt(value);
  return text.startsWith('"') ? readable_path(to_path(text.mid(1, text.size() - 2))) : text;
}

QString margin_text(const StoredRun& run) {
  return run.win_rate ? to_qt(preference_text(run.margin.value_or(NAN), *run.win_rate)) : "";
}

std::vector<QStringList> facts_of(const StoredRun& run, const StartedEvent& start) {
  std::vector<QStringList> rows;
  const TaskKind task = run.project.settings.task;
  const char* stage = run.status == RunStatus::completed ? "Finished " : "Last saved ";
  if (!run.exported.empty())
    rows.push_back({stage + to_qt(result_title(run.project.settings)), readable_path(run.exported)});
  if (run.perplexity) rows.push_back({"Validation perplexity", readable_number(*run.perplexity)});
  if (run.win_rate) rows.push_back({"Validation", margin_text(run)});
  if (run.tokens_per_second) rows.push_back({"Tokens a second", readable_number(*run.tokens_per_second)});
  if (!start.device.empty()) rows.push_back({"Ran on", to_qt(start.device)});
  if (const std::string text = processes_text(start); !text.empty())
    rows.push_back({"Processes", to_qt(text)});
  for_each_value(run.project.settings, [&](const Setting& setting, std::size_t dataset) {
    const SettingValue value = setting.read(run.project.settings, dataset);
    if (setting.key == "format" || !setting.applies_to(run.medium, task) || value == SettingValue() ||
        value == SettingValue(TextList()) || value == SettingValue(TextTable()))
      return;
    // The history does not know whether the run's model heeded it.
    const auto ignores = [&](const FamilySpec& family) {
      return family.medium == run.medium && !setting.applies_to(&family);
    };
    if (value == setting.default_value() && std::ranges::any_of(families(), ignores)) return;
    const QString place = dataset == 0 ? "" : QString(", dataset %1").arg(dataset + 1);
    rows.push_back({to_qt(setting.label) + place, unquoted(value_text(value))});
  });
  rows.push_back({"Model fingerprint", to_qt(run.model_fingerprint)});
  rows.push_back({"Dataset fingerprint", to_qt(run.data_fingerprint)});
  for (const auto& [part, version] : run.versions)
    rows.push_back({"Version of " + to_qt(part), to_qt(version)});
  return rows;
}

std::vector<QStringList> differences_of(const std::vector<StoredRun>& runs,
                                        const std::vector<StartedEvent>& starts) {
  std::vector<QStringList> rows;
  for (const SettingDifference& difference : differing_settings(runs)) {
    const Setting* setting = find_setting(difference.key);
    rows.push_back({to_qt(setting != nullptr ? setting->label : difference.key)});
    for (const std::string& value : difference.values) rows.back() << unquoted(value);
  }
  // They multiply the size of a step.
  if (std::ranges::count(starts, starts.front().first_processes, &StartedEvent::first_processes) !=
      std::ssize(starts)) {
    rows.push_back({"Processes"});
    for (const StartedEvent& start : starts) rows.back() << readable_count(start.first_processes);
  }
  if (std::ranges::count(runs, runs.front().perplexity, &StoredRun::perplexity) != std::ssize(runs)) {
    rows.push_back({"Validation perplexity"});
    for (const StoredRun& run : runs) rows.back() << readable_number(run.perplexity.value_or(NAN));
  }
  if (std::ranges::count(runs, runs.front().margin, &StoredRun::margin) != std::ssize(runs)) {
    rows.push_back({"Validation"});
    for (const StoredRun& run : runs) rows.back() << margin_text(run);
  }
  // The data changes without any setting doing so.
  for (const auto& [title, field] : {std::pair{"Model fingerprint", &StoredRun::model_fingerprint},
                                     {"Dataset fingerprint", &StoredRun::data_fingerprint}}) {
    if (std::ranges::count(runs, runs.front().*field, field) == std::ssize(runs)) continue;
    rows.push_back({title});
    for (const StoredRun& run : runs) rows.back() << to_qt((run.*field).substr(0, 8));
  }
  return rows;
}

}  // namespace

RunFacts::RunFacts(Studio& studio, std::function<void()> annotated)
    : studio_(studio), annotated_(std::move(annotated)) {
  set_look(this, "card");
  set_look(table_, "dense");
  table_->setTextElideMode(Qt::ElideMiddle);
  table_->header()->setMinimumSectionSize(64);
  table_->setMinimumHeight(40);
  add_context_menu(table_, [this](QMenu& menu) {
    const QStringList cells = rows_.at(table_->currentIndex().row());
    menu.addAction("Copy the value", this, [cells] { copy_to_clipboard(cells.mid(1).join('\t')); });
  });
  setLayout(padded(column({heading_, remark_, note_, {table_, 1}}, 6), large_gap));
  connect(note_, &QLineEdit::editingFinished, this, &RunFacts::save_note);
  connect(&studio, &Studio::about_to_save, this, &RunFacts::save_note);
}

RunFacts::~RunFacts() { note_->blockSignals(true); }

void RunFacts::show_runs(const std::vector<StoredRun>& runs) {
  const bool single = runs.size() == 1;
  if (!single || runs.front().id != noted_run_) save_note();
  note_->setVisible(single);
  runs_ = runs;
  show_facts();
  read_starts();
  if (!single) {
    heading_->set_text(runs.empty() ? "No run is selected" : "What differs");
    return remark_->hide();
  }
  const StoredRun& run = runs.front();
  const bool interrupted = run.status == RunStatus::interrupted;
  heading_->set_text(run_title(run));
  set_look(remark_, interrupted ? "warning" : "error");
  show_unless_empty(
      remark_, interrupted ? "Its program ended without warning. It can be resumed from the last saved step."
                           : to_qt(run.error));
  if (std::exchange(noted_run_, run.id) != run.id || !note_->hasFocus()) note_->setText(to_qt(run.note));
}

void RunFacts::read_starts() {
  reader_.replace(
      [runs = runs_] {
        const History history;
        Starts starts;
        for (const StoredRun& run : runs) starts[run.id] = history.start(run.id);
        return starts;
      },
      [this](Starts starts) {
        starts_ = std::move(starts);
        show_facts();
      },
      // The page says what is wrong with the database.
      [](const QString&) {});
}

void RunFacts::show_facts() {
  table_->setHeaderHidden(runs_.size() == 1);
  if (runs_.size() == 1)
    return fill({"Setting", "Value"}, facts_of(runs_.front(), starts_[runs_.front().id]));
  QStringList headings{"Setting"};
  std::vector<StartedEvent> starts;
  for (const StoredRun& run : runs_) {
    headings << QString("#%1").arg(run.id);
    starts.push_back(starts_[run.id]);
  }
  fill(headings, runs_.empty() ? std::vector<QStringList>() : differences_of(runs_, starts));
}

void RunFacts::fill(const QStringList& headings, const std::vector<QStringList>& rows) {
  table_->setColumnCount(static_cast<int>(headings.size()));
  table_->setHeaderLabels(headings);
  table_->header()->setSectionResizeMode(QHeaderView::Stretch);
  table_->header()->setSectionResizeMode(0, QHeaderView::ResizeToContents);
  if (std::exchange(rows_, rows) == rows) return;
  table_->clear();
  for (const QStringList& cells : rows) {
    auto* item = new QTreeWidgetItem(table_, cells);
    for (int column = 1; column < cells.size(); ++column)
      item->setToolTip(column, plain_tooltip(cells[column]));
  }
}

void RunFacts::save_note() {
  if (!note_->isModified()) return;
  note_->setModified(false);
  write_note(noted_run_, note_->text());
}

// With the other edits, which closing the window waits for.
void RunFacts::write_note(std::int64_t id, const QString& note) {
  studio_.edits.writer.append(
      [id, note] { History().annotate(id, note.toStdString()); },
      [this] {
        studio_.notices.withdraw(note_topic);
        annotated_();
      },
      [=, this](const QString& problem) {
        studio_.notices.post({.topic = note_topic,
                              .text = "The note “" + note + "” is not saved yet. " + problem,
                              .ways_forward = {{"Try again", [=, this] { write_note(id, note); }}},
                              .holds_an_edit = true});
      });
}

}  // namespace halftune
