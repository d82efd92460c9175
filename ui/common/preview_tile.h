#pragma once

#include <QAbstractItemView>
#include <QStyledItemDelegate>

#include "ui/common/thumbnails.h"

// Previews in lists and tables. Only the images in view are decoded.
namespace halftune {

enum TileRole {
  tile_image = Qt::UserRole + 16,  // a path
  tile_answer,                     // a language model's text, in place of an image
  tile_caption,                    // over its lower edge
  tile_warns,                      // whether the caption is a warning
};

// For tile_answer.
QString answer_excerpt(const std::string& answer);

// Fills a cell with an image or an answer. With neither, it shows the cell's own text.
class PreviewTile final : public QStyledItemDelegate {
 public:
  explicit PreviewTile(QAbstractItemView* view);

  void forget() { thumbnails_.forget_all(); }
  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override;

 private:
  QRectF paint_image(QPainter& painter, const QRectF& area, const QModelIndex& index) const;

  mutable Thumbnails thumbnails_{400};
};

// A usual cell, two lines high, with a small image before its text. With no image, the cell's icon stands in.
class ThumbnailCell final : public QStyledItemDelegate {
 public:
  explicit ThumbnailCell(QAbstractItemView* view);

  void forget() { thumbnails_.forget_all(); }
  QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override;

 private:
  void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override;

  mutable Thumbnails thumbnails_{144};
};

}  // namespace halftune
