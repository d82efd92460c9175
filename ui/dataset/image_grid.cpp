#include "ui/dataset/image_grid.h"

#include <QAbstractItemDelegate>
#include <QAbstractItemModel>
#include <QFont>
#include <QItemSelectionModel>
#include <QPainterPath>
#include <QScrollBar>
#include <QStyle>
#include <QTransform>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr int least_tile_width = 170;
constexpr int tile_line = 18;

class ImageTile final : public QAbstractItemDelegate {
 public:
  ImageTile(const ImageListModel& images, Thumbnails& thumbnails, QListView* view)
      : QAbstractItemDelegate(view), images_(images), thumbnails_(thumbnails), view_(view) {}

  QSize sizeHint(const QStyleOptionViewItem& /*option*/, const QModelIndex& /*index*/) const override {
    return view_->gridSize();
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const LibraryImage& image = images_.image(index.row());
    const ImageNotes notes = images_.notes(image);
    const Thumbnail thumbnail = thumbnails_.find(image.path);
    const QRect tile = QRect(option.rect.topLeft(), view_->gridSize()).adjusted(0, 0, -gap, -gap);
    const QRect inside = tile.adjusted(gap, gap, -gap, -6);
    const QRect facts(inside.left(), inside.bottom() - tile_line, inside.width(), tile_line);
    const QRect caption = facts.translated(0, -tile_line);
    const bool selected = option.state.testFlag(QStyle::State_Selected);

    painter->save();
    painter->setRenderHint(QPainter::Antialiasing);
    painter->setPen(option.state.testFlag(QStyle::State_HasFocus) ? colours().accent : colours().border);
    painter->setBrush(selected ? colours().selection : colours().card);
    painter->drawRoundedRect(QRectF(tile).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8);
    painter->setOpacity(notes.excluded ? 0.3 : 1);
    draw_cropped(*painter, thumbnail.pixmap, notes, inside.adjusted(0, 0, 0, -2 * tile_line - 6));
    painter->setOpacity(1);

    const std::string& written = image.written_caption();
    painter->setPen(written.empty() || notes.excluded ? colours().muted : colours().text);
    const QString words = !written.empty()             ? to_qt(written).left(100)
                          : notes.regularization_image ? to_qt(images_.training_caption(image)).left(100)
                                                       : "No caption";
    painter->drawText(caption, Qt::AlignVCenter,
                      option.fontMetrics.elidedText(words, Qt::ElideRight, caption.width()));
    QFont small = option.font;
    small.setPixelSize(11);
    painter->setFont(small);
    painter->setPen(colours().muted);
    painter->drawText(facts, Qt::AlignVCenter, facts_text(image, notes));
    if (!notes.warnings.isEmpty() || !thumbnail.problem.isEmpty()) {
      warning_.paint(painter, QRect(facts.right() - 13, facts.top() + 2, 14, 14));
    }
    draw_badge(*painter, notes, inside.topLeft() + QPoint(4, 4));
    painter->restore();
  }

 private:
  void draw_badge(QPainter& painter, const ImageNotes& notes, QPoint corner) const {
    const bool hard = notes.loss && notes.loss->stands_out;
    QString words = notes.regularization_image ? "Regularization" : notes.held_out ? "Validation" : "";
    if (hard || (notes.loss && images_.goes_by_loss())) {
      words = (hard ? "Hard to learn · " : "Loss ") + relative_loss_text(*notes.loss);
    }
    if (words.isEmpty()) return;
    const QRect badge(corner, QSize(painter.fontMetrics().horizontalAdvance(words) + 12, tile_line));
    painter.setPen(Qt::NoPen);
    painter.setBrush(hard ? colours().warning : colours().card);
    painter.drawRoundedRect(badge, 4, 4);
    painter.setPen(hard ? colours().card : colours().text);
    painter.drawText(badge, Qt::AlignCenter, words);
  }

  QString facts_text(const LibraryImage& image, const ImageNotes& notes) const {
    if (notes.excluded) return "Excluded";
    if (!image.damage.empty()) return "Damaged";
    QStringList facts;
    if (notes.bucket) facts << size_text(*notes.bucket);
    if (const auto tokens = images_.tokens(image)) facts << counted(*tokens, "token");
    return facts.join(" · ");
  }

  const ImageListModel& images_;
  Thumbnails& thumbnails_;
  QListView* view_;
  QIcon warning_ = themed_icon("exclamation-triangle-fill", &Colours::warning);
};

}  // namespace

ImageGrid::ImageGrid(ImageListModel& images, ImageLibrary& library) : images_(images) {
  setAccessibleName("Images");
  setFlow(LeftToRight);
  setWrapping(true);
  setResizeMode(Adjust);
  setUniformItemSizes(true);
  setSelectionMode(ExtendedSelection);
  setVerticalScrollMode(ScrollPerPixel);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setItemDelegate(new ImageTile(images, thumbnails_, this));
  setModel(&images);
  set_look(this, "tiles");
  connect(&thumbnails_, &Thumbnails::loaded, viewport(), qOverload<>(&QWidget::update));
  connect(&library, &ImageLibrary::relisted, &thumbnails_, &Thumbnails::forget_all);
  connect(selectionModel(), &QItemSelectionModel::currentChanged, this, [this](const QModelIndex& index) {
    if (index.isValid()) current_path_ = images_.image(index.row()).path;
  });
  connect(&images, &QAbstractItemModel::modelReset, this, &ImageGrid::find_place_again);
}

void ImageGrid::find_place_again() {
  int row = images_.rowCount() - 1;
  while (row > 0 && images_.image(row).path.native() != current_path_.native()) --row;
  if (row >= 0) setCurrentIndex(images_.index(row));
}

std::vector<int> ImageGrid::selected_rows() const {
  std::vector<int> rows;
  for (const QItemSelectionRange& range : selectionModel()->selection()) {
    for (int row = range.top(); row <= range.bottom(); ++row) rows.push_back(row);
  }
  if (rows.empty() && currentIndex().isValid()) rows.push_back(currentIndex().row());
  return rows;
}

bool ImageGrid::select(const std::set<fs::path>& paths) {
  QItemSelection found;
  std::set<fs::path> missing = paths;
  for (int row = 0; row < images_.rowCount(); ++row) {
    const int first = row;
    for (; row < images_.rowCount() && paths.contains(images_.image(row).path); ++row)
      missing.erase(images_.image(row).path);
    if (row > first) found.select(images_.index(first), images_.index(row - 1));
  }
  if (found.isEmpty() || !missing.empty()) return missing.empty();
  selectionModel()->setCurrentIndex(found.front().topLeft(), QItemSelectionModel::NoUpdate);
  selectionModel()->select(found, QItemSelectionModel::ClearAndSelect);
  scrollTo(currentIndex());
  return true;
}

void ImageGrid::toggle_exclusion() {
  if (!currentIndex().isValid()) return;
  images_.set_excluded(selected_rows(), !images_.is_excluded(images_.image(currentIndex().row())));
}

void ImageGrid::keyPressEvent(QKeyEvent* event) {
  event->key() == Qt::Key_Delete ? toggle_exclusion() : QListView::keyPressEvent(event);
}

// The tiles share the whole width, less a scroll bar.
void ImageGrid::resizeEvent(QResizeEvent* event) {
  const int room = this->width() - verticalScrollBar()->sizeHint().width() - 2;
  const int width = room / std::max(1, room / least_tile_width);
  setGridSize({width, width + 2 * tile_line});
  verticalScrollBar()->setSingleStep(width / 4);
  QListView::resizeEvent(event);
}

// Every tile has the same size, so there is nothing to lay out again.
void ImageGrid::dataChanged(const QModelIndex& /*first*/, const QModelIndex& /*last*/,
                            const QList<int>& /*roles*/) {
  viewport()->update();
}

void draw_cropped(QPainter& painter, const QPixmap& image, const ImageNotes& notes, const QRectF& area) {
  const QRectF place = draw_image(painter, image, area);
  if (image.isNull() || notes.crop == QRectF(0, 0, 1, 1)) return;
  const QRectF kept =
      QTransform::fromScale(place.width(), place.height()).mapRect(notes.crop).translated(place.topLeft());
  QPainterPath cut_off;
  cut_off.addRect(place);
  cut_off.addRect(kept);
  painter.fillPath(cut_off, QColor(0, 0, 0, 165));
}

QString size_text(Size size) { return QString("%1×%2").arg(size.width).arg(size.height); }

}  // namespace halftune
