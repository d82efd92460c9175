#include "ui/history/run_columns.h"

#include <QDateTime>
#include <algorithm>
#include <cmath>

#include "ui/common/text.h"

namespace halftune {
namespace {

QVariant figure(std::optional<double> number) {
  return number && std::isfinite(*number) ? QVariant(*number) : QVariant();
}

QVariant count_above_0(std::int64_t count) { return count > 0 ? QVariant(qlonglong{count}) : QVariant(); }

QVariant rank_of(const ListedRun& run) {
  const Settings& settings = run.project.settings;
  return count_above_0(trains_adapter(settings.task) ? settings.adapter.rank : 0);
}

QVariant rate_of(const ListedRun& run) { return figure(run.project.settings.train.learning_rate); }

// As people write it: 1e-4, 2.5e-5, 0.02.
QString rate_text(const ListedRun& run) {
  const double rate = rate_of(run).toDouble();
  if (rate >= 0.01) return QString::number(rate);
  const QStringList parts = QString::number(rate, 'e', 3).split('e');
  return QString::number(parts.front().toDouble()) + 'e' + QString::number(parts.back().toInt());
}

QVariant best_validation_of(const ListedRun& run) {
  return run.outline.best ? figure(run.outline.best->loss) : QVariant();
}

constexpr std::array<RunColumn, 11> all_run_columns{{
    {"Run", 240, "", [](const ListedRun& run) { return QVariant(to_qt(run.name())); },
     [](const ListedRun& run) { return (run_title(run) + '\n' + to_qt(run.note).simplified()).trimmed(); }},
    {"Project", 100, "", [](const ListedRun& run) { return QVariant(project_title(run.project.file)); }},
    {"Outcome", 115, "",
     [](const ListedRun& run) { return QVariant(capitalised(to_qt(name_of(run.status)))); }},
    {"Steps", 110, "", [](const ListedRun& run) { return run.steps == 0 ? QVariant() : qlonglong{run.step}; },
     [](const ListedRun& run) {
       return QString(readable_count(run.step) + " of " + readable_count(run.steps));
     }},
    {"Rank", 60, "", rank_of},
    {"Rate", 66, "The learning rate", rate_of, rate_text},
    {"Loss, smoothed", 118, "The mean of the last 50 steps, where the chart's curve ends",
     [](const ListedRun& run) { return figure(run.loss); }},
    {"Best validation", 114, "The lowest validation loss of a saved step", best_validation_of},
    {"Likeness", 82, "The highest likeness of a step's previews to the training images",
     [](const ListedRun& run) { return figure(run.likeness); }},
    {"Duration", 90, "The time in steps, over all resumes. Loading, previews and pauses are not counted.",
     [](const ListedRun& run) { return run.seconds > 0 ? QVariant(run.seconds) : QVariant(); },
     [](const ListedRun& run) { return readable_duration(run.seconds); }},
    {"Started", 130, "", [](const ListedRun& run) { return QVariant(qlonglong{run.started_at}); },
     [](const ListedRun& run) {
       return QDateTime::fromSecsSinceEpoch(run.started_at).toString("yyyy-MM-dd hh:mm");
     }},
}};

}  // namespace

std::span<const RunColumn> run_columns() { return all_run_columns; }

int run_column(std::string_view title) {
  return static_cast<int>(std::ranges::find(all_run_columns, title, &RunColumn::title) -
                          all_run_columns.begin());
}

QString run_title(const StoredRun& run) { return to_qt(concat(run.name(), " (#", run.id, ")")); }

}  // namespace halftune
