#include "ui/common/preview_tile.h"

#include <QPen>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

constexpr int tile_margin = 4;
constexpr int most_letters_in_tile = 600;
constexpr int row_thumbnail_side = 36;

void paint_answer(QPainter& painter, const QRectF& place, const QModelIndex& index, int kept_free) {
  painter.setPen(colours().border);
  painter.setBrush(colours().field);
  painter.drawRoundedRect(place, 4, 4);
  const QString answer = index.data(tile_answer).toString();
  QRect lines = place.toRect().adjusted(gap, 6, -gap, -2 - kept_free);
  // No line is cut in half.
  lines.setHeight(lines.height() - lines.height() % painter.fontMetrics().height());
  painter.setPen(answer.isEmpty() ? colours().muted : colours().text);
  answer.isEmpty() ? painter.drawText(place, Qt::AlignCenter, "It wrote nothing.")
                   : painter.drawText(lines, Qt::TextWordWrap, answer);
}

void paint_caption(QPainter& painter, const QRectF& place, const QString& caption, bool warns) {
  QFont small = painter.font();
  small.setPixelSize(11);
  painter.setFont(small);
  const QString text =
      painter.fontMetrics().elidedText(caption, Qt::ElideMiddle, static_cast<int>(place.width()) - 14);
  const QRectF box = painter.boundingRect(place.adjusted(7, 0, 0, -4), Qt::AlignLeft | Qt::AlignBottom, text);
  painter.setPen(Qt::NoPen);
  painter.setBrush(warns ? QColor(255, 196, 64) : QColor(0, 0, 0, 170));
  painter.drawRoundedRect(box.adjusted(-4, -1, 4, 1), 3, 3);
  painter.setPen(warns ? Qt::black : Qt::white);
  painter.drawText(box, Qt::TextDontClip, text);
}

}  // namespace

QString answer_excerpt(const std::string& answer) {
  return to_qt(answer).simplified().left(most_letters_in_tile);
}

PreviewTile::PreviewTile(QAbstractItemView* view) : QStyledItemDelegate(view) {
  connect(&thumbnails_, &Thumbnails::loaded, view->viewport(), qOverload<>(&QWidget::update));
}

QRectF PreviewTile::paint_image(QPainter& painter, const QRectF& area, const QModelIndex& index) const {
  const fs::path path = to_path(index.data(tile_image).toString());
  const Thumbnail thumbnail = thumbnails_.find(path);
  if (!thumbnail.pixmap.isNull()) return draw_image(painter, thumbnail.pixmap, area);
  painter.fillRect(area, colours().hover);
  painter.setPen(colours().muted);
  const QString words = path.empty()                  ? index.data().toString()
                        : thumbnail.problem.isEmpty() ? ""
                                                      : "No preview";
  painter.drawText(area, Qt::AlignCenter | Qt::TextWordWrap, words);
  return area;
}

void PreviewTile::paint(QPainter* painter, const QStyleOptionViewItem& option,
                        const QModelIndex& index) const {
  painter->save();
  painter->setRenderHint(QPainter::Antialiasing);
  const QString caption = index.data(tile_caption).toString();
  QRectF place = option.rect.adjusted(tile_margin, tile_margin, -tile_margin, -tile_margin);
  if (index.data(tile_answer).isValid()) {
    paint_answer(*painter, place, index, caption.isEmpty() ? 0 : 18);
  } else {
    place = paint_image(*painter, place, index);
  }
  if (!caption.isEmpty()) paint_caption(*painter, place, caption, index.data(tile_warns).toBool());
  if (option.state.testFlag(QStyle::State_Selected)) {
    painter->setPen(QPen(colours().accent, 2));
    painter->setBrush(Qt::NoBrush);
    painter->drawRoundedRect(place.adjusted(-2, -2, 2, 2), 3, 3);
  }
  painter->restore();
}

ThumbnailCell::ThumbnailCell(QAbstractItemView* view) : QStyledItemDelegate(view) {
  connect(&thumbnails_, &Thumbnails::loaded, view->viewport(), qOverload<>(&QWidget::update));
}

QSize ThumbnailCell::sizeHint(const QStyleOptionViewItem& /*option*/, const QModelIndex& /*index*/) const {
  return {4 * row_thumbnail_side, row_thumbnail_side + 10};
}

void ThumbnailCell::initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const {
  QStyledItemDelegate::initStyleOption(option, index);
  const double scale = option->widget == nullptr ? 1 : option->widget->devicePixelRatio();
  const QRect whole(0, 0, row_thumbnail_side, row_thumbnail_side);
  QPixmap tile(whole.size() * scale);
  tile.setDevicePixelRatio(scale);
  tile.fill(Qt::transparent);
  {
    QPainter painter(&tile);
    const QPixmap image = thumbnails_.find(to_path(index.data(tile_image).toString())).pixmap;
    draw_image(painter, image, whole);
    if (image.isNull()) option->icon.paint(&painter, whole.adjusted(10, 10, -10, -10));
  }
  option->icon = tile;
  // Or a selected row would tint it.
  option->icon.addPixmap(tile, QIcon::Selected);
  option->features |= QStyleOptionViewItem::HasDecoration;
  option->decorationSize = whole.size();
}

}  // namespace halftune
