#pragma once

#include <QStringList>

#include "results/kept_tries.h"
#include "ui/state/run_log.h"

namespace halftune {

// Something that a step gave: a preview, a try or a cell of a grid.
struct Result {
  std::int64_t step = 0;  // 0: before training, or of several steps
  double strength = 1;
  QString title;    // such as "Step 50"
  QString heading;  // its prompt, or its file's name
  QString prompt;
  std::int64_t seed = 0;
  fs::path image;
  std::vector<PreviewEvent> turns;  // in place of an image
  std::optional<PreviewScore> score;

  bool is_empty() const { return image.empty() && turns.empty(); }
};

// A row for each step, with a result in every column, which may be empty.
struct ResultTable {
  QStringList columns;
  std::vector<std::vector<Result>> rows;
  QString missing;        // what an empty cell says
  int images_across = 1;  // in one cell
  bool of_text = false;
};

// The steps that have previews or are saved, by prompt.
ResultTable preview_table(const RunLog& log);

// A grid's steps, by strength.
ResultTable grid_table(const KeptTry& grid, const Settings& settings);

// Of a grid, its sheet.
Result result_of(const KeptTry& tried);

// "Step 50", or "Before" for the previews of step 0.
QString step_title(std::int64_t step);

// Those that apply of "your pick", "suggested" and "best".
QStringList distinctions_of(std::int64_t step, const RunLog& log, std::int64_t pick);

}  // namespace halftune
