#include "ui/previews/preview_grid.h"

#include <QHeaderView>
#include <QScrollBar>
#include <algorithm>

#include "run/likeness.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr int cell_margin = 4;
constexpr int answer_cell_height = 96;

QTableWidgetItem* cell_for(const Result& result, const QString& missing) {
  auto* cell = new QTableWidgetItem(result.is_empty() ? missing : "");
  cell->setData(tile_image, to_qt(result.image));
  if (!result.turns.empty())
    cell->setData(tile_answer, answer_excerpt(result.turns.front().text.value_or("")));
  QString words = result.title + ": " + result.prompt;
  if (const auto& score = result.score) {
    words += '\n' + capitalised(to_qt(score_text(*score)));
    cell->setData(tile_caption, (score->copy ? "Copy · " : "") + QString::number(score->likeness, 'f', 2));
    cell->setData(tile_warns, score->copy);
  }
  cell->setData(Qt::AccessibleTextRole, words);
  cell->setToolTip(plain_tooltip(words));
  return cell;
}

}  // namespace

PreviewGrid::PreviewGrid(const QString& name) {
  setAccessibleName(name);
  setItemDelegate(tile_);
  setShowGrid(false);
  setCornerButtonEnabled(false);
  setTabKeyNavigation(false);
  setEditTriggers(NoEditTriggers);
  setSelectionMode(SingleSelection);
  setVerticalScrollMode(ScrollPerPixel);
  setHorizontalScrollMode(ScrollPerPixel);
  for (QHeaderView* header : {horizontalHeader(), verticalHeader()}) {
    header->setSectionResizeMode(QHeaderView::Fixed);
    header->setSectionsClickable(false);
    header->setHighlightSections(false);
  }
  horizontalHeader()->setDefaultAlignment(Qt::AlignLeft | Qt::AlignTop | Qt::Alignment(Qt::TextWordWrap));
  verticalHeader()->setFixedWidth(88);
  set_look(this, "bare");
}

void PreviewGrid::forget() {
  show_table({}, false);
  tile_->forget();
}

void PreviewGrid::show_table(ResultTable table, bool follows_newest) {
  const bool at_end = current() == nullptr || currentRow() == rowCount() - 1;
  const std::int64_t chosen = follows_newest && at_end ? INT64_MAX
                              : current() == nullptr   ? 0
                                                       : current()->step;
  const int chosen_column = std::max(0, currentColumn());
  const QSignalBlocker quiet(this);
  table_ = std::move(table);
  setRowCount(static_cast<int>(table_.rows.size()));
  setColumnCount(static_cast<int>(table_.columns.size()));
  setHorizontalHeaderLabels(table_.columns);
  for (int row = 0; row < rowCount(); ++row) {
    if (verticalHeaderItem(row) == nullptr) setVerticalHeaderItem(row, new QTableWidgetItem);
    for (int column = 0; column < columnCount(); ++column)
      setItem(row, column, cell_for(table_.rows[row][column], table_.missing));
  }
  fit_cells();
  if (rowCount() == 0) return;
  const auto row =
      std::ranges::find_if(table_.rows, [&](const auto& cells) { return cells.front().step >= chosen; });
  setCurrentCell(std::min(static_cast<int>(row - table_.rows.begin()), rowCount() - 1),
                 std::min(chosen_column, columnCount() - 1));
}

void PreviewGrid::label_rows(const RunLog& log, std::int64_t pick) {
  for (int row = 0; row < rowCount(); ++row) {
    const std::int64_t step = table_.rows[row].front().step;
    QStringList lines = distinctions_of(step, log, pick).replaceInStrings("your", "★ your");
    if (lines.isEmpty() && log.checkpoints.contains(step)) lines << "saved";
    verticalHeaderItem(row)->setText((QStringList(step_title(step)) + lines).join('\n'));
  }
}

bool PreviewGrid::go_to(std::int64_t step) {
  const auto row =
      std::ranges::find_if(table_.rows, [&](const auto& cells) { return cells.front().step == step; });
  if (row == table_.rows.end()) return false;
  setCurrentCell(static_cast<int>(row - table_.rows.begin()), std::max(0, currentColumn()));
  return true;
}

const Result* PreviewGrid::current() const {
  return currentIndex().isValid() ? &table_.rows.at(currentRow()).at(currentColumn()) : nullptr;
}

std::vector<Result> PreviewGrid::others() const {
  std::vector<Result> found;
  for (int row = 0; current() != nullptr && row < rowCount(); ++row) {
    const Result& other = table_.rows[row][currentColumn()];
    if (row != currentRow() && !other.is_empty()) found.push_back(other);
  }
  return found;
}

fs::path PreviewGrid::nearest_image() const {
  for (int row = currentRow(); row >= 0; --row) {
    if (const fs::path& image = table_.rows[row][currentColumn()].image; !image.empty()) return image;
  }
  return {};
}

void PreviewGrid::resizeEvent(QResizeEvent* event) {
  QTableWidget::resizeEvent(event);
  fit_cells();
  updateGeometries();
  scrollTo(currentIndex());
}

void PreviewGrid::fit_cells() {
  // With room for a scroll bar, whose coming would otherwise change the size of the cells.
  const int room =
      width() - 2 * frameWidth() - verticalHeader()->width() - verticalScrollBar()->sizeHint().width();
  const int share = room / std::max(1, columnCount());
  const int images = table_.images_across;
  // Enough rows stay in view to compare them.
  const int largest = std::clamp(height() * 2 / 5, 110, 200);
  const int across =
      table_.of_text ? std::max(share, 170) : std::clamp(share, 100 * images, largest * images);
  const int down =
      table_.of_text ? answer_cell_height : (across - 2 * cell_margin) / images + 2 * cell_margin;
  const bool wraps = std::ranges::any_of(table_.columns, [&](const QString& title) {
    return fontMetrics().horizontalAdvance(title) > across - 14 || title.contains('\n');
  });
  horizontalHeader()->setFixedHeight(wraps ? 38 : 23);
  horizontalHeader()->setDefaultSectionSize(across);
  verticalHeader()->setDefaultSectionSize(down);
  verticalScrollBar()->setSingleStep(down / 4);
}

}  // namespace halftune
