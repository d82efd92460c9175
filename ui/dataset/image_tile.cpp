#include <QAbstractItemDelegate>
#include <QFont>
#include <QStyle>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/theme.h"
#include "ui/dataset/image_grid.h"

namespace halftune {
namespace {

struct Badge {
  QString words;
  ColourRole colour = &Colours::card;
};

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
    const QRect picture = inside.adjusted(0, 0, 0, -2 * tile_line - 6);
    draw_cutout(*painter, thumbnail.pixmap, notes, picture);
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
    const QString bucket = notes.bucket ? size_text(*notes.bucket) : "";
    const int name_width = facts.width() - painter->fontMetrics().horizontalAdvance(bucket) - gap;
    painter->drawText(facts, Qt::AlignVCenter,
                      painter->fontMetrics().elidedText(to_qt(image.name), Qt::ElideMiddle, name_width));
    painter->drawText(facts, Qt::AlignVCenter | Qt::AlignRight, bucket);
    draw_badges(*painter, badges_of(notes), picture.adjusted(4, 4, 0, 0));
    painter->restore();
  }

 private:
  std::vector<Badge> badges_of(const ImageNotes& notes) const {
    if (notes.excluded) return {{"Excluded"}};
    std::vector<Badge> badges;
    for (const ImageWarning& warning : notes.warnings) {
      if (!warning.badge.isEmpty())
        badges.push_back(
            {warning.badge, warning.flaw == Flaw::damaged ? &Colours::error : &Colours::warning});
    }
    if (notes.loss && notes.loss->stands_out) {
      badges.push_back({"Hard to learn · " + relative_loss_text(*notes.loss), &Colours::warning});
    } else if (notes.loss && images_.goes_by_loss()) {
      badges.push_back({"Loss " + relative_loss_text(*notes.loss)});
    }
    if (notes.regularization_image) badges.push_back({"Regularization"});
    if (notes.held_out) badges.push_back({"Validation"});
    if (notes.masked) badges.push_back({"Masked"});
    return badges;
  }

  static void draw_badges(QPainter& painter, const std::vector<Badge>& badges, const QRect& area) {
    QPoint corner = area.topLeft();
    for (const Badge& badge : badges) {
      const int width = painter.fontMetrics().horizontalAdvance(badge.words) + 12;
      if (corner.x() > area.left() && corner.x() + width > area.right())
        corner = {area.left(), corner.y() + tile_line + 3};
      const QRect place(corner, QSize(width, tile_line));
      painter.setPen(Qt::NoPen);
      painter.setBrush(colours().*badge.colour);
      painter.drawRoundedRect(place, 4, 4);
      painter.setPen(badge.colour == &Colours::card ? colours().text : colours().card);
      painter.drawText(place, Qt::AlignCenter, badge.words);
      corner.rx() += width + 3;
    }
  }

  const ImageListModel& images_;
  Thumbnails& thumbnails_;
  QListView* view_;
};

}  // namespace

QAbstractItemDelegate* make_image_tile(const ImageListModel& images, Thumbnails& thumbnails,
                                       QListView* view) {
  return new ImageTile(images, thumbnails, view);
}

}  // namespace halftune
