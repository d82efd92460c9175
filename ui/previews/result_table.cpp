#include "ui/previews/result_table.h"

#include <algorithm>

#include "results/trial_request.h"
#include "run/check_totals.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

int images_across(const Settings& settings) { return preview_source(settings).empty() ? 1 : 2; }

// A prompt that is listed twice has two seeds, and so two columns.
std::vector<const PreviewEvent*> by_column(const std::vector<PreviewEvent>& previews, QStringList& prompts) {
  std::vector<const PreviewEvent*> row(prompts.size());
  for (const PreviewEvent& preview : previews) {
    const QString prompt = to_qt(preview.prompt);
    qsizetype column = prompts.indexOf(prompt);
    while (column >= 0 && row[column] != nullptr) column = prompts.indexOf(prompt, column + 1);
    if (column >= 0) {
      row[column] = &preview;
    } else {
      prompts << prompt;
      row.push_back(&preview);
    }
  }
  return row;
}

}  // namespace

QString step_title(std::int64_t step) { return step == 0 ? "Before" : "Step " + readable_count(step); }

QStringList distinctions_of(std::int64_t step, const RunLog& log, std::int64_t pick) {
  QStringList words;
  if (!log.checkpoints.contains(step)) return words;
  if (step == pick) words << "your pick";
  if (log.suggestion && step == log.suggestion->step) words << "suggested";
  if (step == log.validations.best_step) words << "best";
  return words;
}

ResultTable preview_table(const RunLog& log) {
  const Settings& settings = log.project.settings;
  ResultTable table{.missing = "No preview",
                    .images_across = images_across(settings),
                    .of_text = log.medium == Medium::text};
  std::map<std::int64_t, std::vector<const PreviewEvent*>> steps;
  for (const auto& [step, checkpoint] : log.checkpoints) steps[step];
  for (const auto& [step, previews] : log.previews) steps[step] = by_column(previews, table.columns);
  if (table.columns.isEmpty()) table.columns << "";
  for (auto& [step, previews] : steps) {
    previews.resize(table.columns.size());
    std::vector<Result>& row = table.rows.emplace_back();
    for (const PreviewEvent* preview : previews) {
      const qsizetype column = std::ssize(row);
      Result& cell = row.emplace_back(Result{.step = step, .seed = settings.preview.seed + column});
      cell.title = step_title(step);
      cell.heading = cell.prompt = table.columns[column];
      if (preview == nullptr) continue;
      cell.score = preview->score;
      table.of_text ? cell.turns.push_back(*preview) : void(cell.image = preview->path);
    }
  }
  return table;
}

ResultTable grid_table(const KeptTry& grid, const Settings& settings) {
  ResultTable table{.missing = "Not generated", .images_across = images_across(settings)};
  const bool varies = has_strength(settings.task);
  for (const double strength : grid.axes.strengths)
    table.columns << (varies ? "Strength " + QString::number(strength) : "");
  for (std::size_t image = 0; image < grid.axes.size(); ++image) {
    if (image % grid.axes.strengths.size() == 0) table.rows.emplace_back();
    Result& cell = table.rows.back().emplace_back(Result{.step = grid.axes.step_of(image),
                                                         .strength = grid.axes.strength_of(image),
                                                         .seed = grid.preview.seed});
    cell.title = step_title(cell.step) + (varies ? " × " + QString::number(cell.strength) : "");
    cell.heading = cell.prompt = to_qt(grid.prompt);
    cell.image = grid.images.at(image);
  }
  return table;
}

Result result_of(const KeptTry& tried) {
  Result result{.prompt = to_qt(tried.prompt), .seed = tried.preview.seed};
  if (tried.kind == TryKind::grid) {
    result.image = tried.sheet;
  } else {
    result.step = tried.axes.steps.front();
    result.strength = tried.axes.strengths.front();
    result.title = "Your try of step " + readable_count(result.step);
    result.turns = tried.turns;
    if (!tried.images.empty()) result.image = tried.images.front();
  }
  result.heading = result.image.empty() ? result.prompt : to_qt(result.image.filename());
  return result;
}

}  // namespace halftune
