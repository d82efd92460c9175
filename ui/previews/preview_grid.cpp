#include "ui/previews/preview_grid.h"

#include <QHeaderView>
#include <QPen>
#include <QScrollBar>
#include <QStyle>
#include <QStyledItemDelegate>
#include <algorithm>
#include <set>

#include "run/check_totals.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr int file_role = Qt::UserRole;
constexpr int answer_role = Qt::UserRole + 1;
constexpr int cell_margin = 4;
constexpr int answer_cell_height = 96;
constexpr int most_letters_in_cell = 600;

class AnswerCell final : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const bool selected = option.state.testFlag(QStyle::State_Selected);
    const QRect place = option.rect.adjusted(3, 3, -3, -3);
    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(selected ? QPen(colours().accent, 2) : QPen(colours().border));
    painter->setBrush(colours().field);
    painter->drawRoundedRect(place, 4, 4);
    const QString answer = index.data(answer_role).toString();
    QRect lines = place.adjusted(gap, 6, -gap, -2);
    // No line is cut in half.
    lines.setHeight(lines.height() - lines.height() % option.fontMetrics.height());
    painter->setPen(answer.isEmpty() ? colours().muted : colours().text);
    if (answer.isEmpty()) {
      painter->drawText(place, Qt::AlignCenter,
                        index.data(file_role).isValid() ? "It wrote nothing." : "No preview");
    } else {
      painter->drawText(lines, Qt::TextWordWrap, answer);
    }
    painter->restore();
  }
};

class PreviewCell final : public QStyledItemDelegate {
 public:
  PreviewCell(Thumbnails& thumbnails, QObject* parent)
      : QStyledItemDelegate(parent), thumbnails_(thumbnails) {}

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const fs::path path = to_path(index.data(file_role).toString());
    const Thumbnail thumbnail = thumbnails_.find(path);
    painter->save();
    QRectF place = option.rect.adjusted(cell_margin, cell_margin, -cell_margin, -cell_margin);
    if (thumbnail.pixmap.isNull()) {
      painter->fillRect(place, colours().hover);
    } else {
      place = draw_image(*painter, thumbnail.pixmap, place);
    }
    painter->setPen(colours().muted);
    if (path.empty() || !thumbnail.problem.isEmpty()) painter->drawText(place, Qt::AlignCenter, "No preview");
    if (option.state.testFlag(QStyle::State_Selected)) {
      painter->setRenderHint(QPainter::Antialiasing);
      painter->setPen(QPen(colours().accent, 2));
      painter->drawRoundedRect(place.adjusted(-2, -2, 2, 2), 3, 3);
    }
    painter->restore();
  }

 private:
  Thumbnails& thumbnails_;
};

}  // namespace

QString step_title(std::int64_t step) { return step == 0 ? "Before" : "Step " + readable_count(step); }

PreviewGrid::PreviewGrid()
    : image_cell_(new PreviewCell(thumbnails_, this)), answer_cell_(new AnswerCell(this)) {
  setAccessibleName("Previews by prompt and step");
  setItemDelegate(image_cell_);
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
  horizontalHeader()->setFixedHeight(42);
  verticalHeader()->setFixedWidth(76);
  set_look(this, "bare");
  connect(&thumbnails_, &Thumbnails::loaded, viewport(), qOverload<>(&QWidget::update));
}

void PreviewGrid::forget() {
  setRowCount(0);
  steps_.clear();
  prompts_.clear();
  events_shown_ = 0;
  thumbnails_.forget_all();
}

bool PreviewGrid::show_run(const RunLog& log) {
  std::set<std::int64_t> steps;
  std::size_t events = log.checkpoints.size();
  for (const auto& [step, checkpoint] : log.checkpoints) steps.insert(step);
  for (const auto& [step, previews] : log.previews) {
    steps.insert(step);
    events += previews.size();
  }
  if (std::exchange(events_shown_, events) == events) return false;

  medium_ = log.medium;
  images_across_ = preview_source(log.project.settings).empty() ? 1 : 2;
  setItemDelegate(medium_ == Medium::text ? answer_cell_ : image_cell_);
  const bool following = currentRow() < 0 || currentRow() == rowCount() - 1;
  const std::int64_t chosen = following ? 0 : step_at(currentRow());
  const int chosen_column = std::max(0, currentColumn());
  steps_.assign(steps.begin(), steps.end());
  prompts_.clear();
  clearContents();
  setRowCount(static_cast<int>(steps_.size()));
  for (int row = 0; row < rowCount(); ++row) {
    const std::int64_t step = steps_[row];
    setVerticalHeaderItem(
        row, new QTableWidgetItem(step_title(step) + (!log.checkpoints.contains(step)     ? ""
                                                      : step == log.validations.best_step ? "\nbest"
                                                                                          : "\nsaved")));
    if (!log.previews.contains(step)) continue;
    for (const PreviewEvent& preview : log.previews.at(step)) {
      // A prompt that is listed twice has two seeds, and so two columns.
      auto column = static_cast<int>(prompts_.indexOf(to_qt(preview.prompt)));
      while (column >= 0 && item(row, column) != nullptr)
        column = static_cast<int>(prompts_.indexOf(to_qt(preview.prompt), column + 1));
      if (column < 0) {
        column = static_cast<int>(prompts_.size());
        prompts_ << to_qt(preview.prompt);
        setColumnCount(std::max(columnCount(), column + 1));
      }
      auto* cell = new QTableWidgetItem;
      cell->setData(file_role, to_qt(preview.path));
      if (preview.text)
        cell->setData(answer_role, to_qt(*preview.text).simplified().left(most_letters_in_cell));
      cell->setData(Qt::AccessibleTextRole, to_qt(concat(preview.prompt, ", step ", step)));
      cell->setToolTip(plain_tooltip(to_qt(preview.prompt)));
      setItem(row, column, cell);
    }
  }
  setColumnCount(std::max(1, static_cast<int>(prompts_.size())));
  setHorizontalHeaderLabels(prompts_.isEmpty() ? QStringList{""} : prompts_);
  fit_cells();
  const auto row = following ? rowCount() - 1 : std::ranges::lower_bound(steps_, chosen) - steps_.begin();
  setCurrentCell(std::min(static_cast<int>(row), rowCount() - 1), std::min(chosen_column, columnCount() - 1));
  return true;
}

void PreviewGrid::go_to(std::int64_t step) {
  const auto found = std::ranges::find(steps_, step);
  if (found != steps_.end())
    setCurrentCell(static_cast<int>(found - steps_.begin()), std::max(0, currentColumn()));
}

fs::path PreviewGrid::file_at(int row, int column) const {
  const QTableWidgetItem* cell = item(row, column);
  return cell == nullptr ? fs::path() : to_path(cell->data(file_role).toString());
}

void PreviewGrid::resizeEvent(QResizeEvent* event) {
  QTableWidget::resizeEvent(event);
  fit_cells();
}

void PreviewGrid::fit_cells() {
  // With room for a scroll bar, whose coming would otherwise change the size of the cells.
  const int room =
      width() - 2 * frameWidth() - verticalHeader()->width() - verticalScrollBar()->sizeHint().width();
  const int share = room / std::max(1, columnCount());
  const bool text = medium_ == Medium::text;
  const int across =
      text ? std::max(share, 170) : std::clamp(share, 110 * images_across_, 200 * images_across_);
  const int down = text ? answer_cell_height : (across - 2 * cell_margin) / images_across_ + 2 * cell_margin;
  horizontalHeader()->setDefaultSectionSize(across);
  verticalHeader()->setDefaultSectionSize(down);
  verticalScrollBar()->setSingleStep(down / 4);
}

}  // namespace halftune
