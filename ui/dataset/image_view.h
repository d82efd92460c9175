#pragma once

#include <QTransform>
#include <QWidget>

#include "ui/common/thumbnails.h"
#include "ui/dataset/image_list_model.h"

namespace halftune {

inline QSizeF to_qt(Size size) { return {static_cast<double>(size.width), static_cast<double>(size.height)}; }
inline QRectF to_qt(Area area) {
  return {QPointF(static_cast<double>(area.left), static_cast<double>(area.top)),
          to_qt(Size{area.width, area.height})};
}
QString size_text(Size size);

// From the pixels of an image to those of a place into which it is turned and fitted.
QTransform placement(QSizeF image, int quarter_turns, const QRectF& place);

// Turned, and dimmed outside what trains.
void draw_cutout(QPainter& painter, const QPixmap& image, const ImageNotes& notes, const QRectF& area);

// One image as it trains. What the crops cut off is dimmed, and what the mask ignores is tinted.
class ImageView : public QWidget {
 public:
  ImageView(Studio& studio, const ImageListModel& images, int longest_side);

  void show_image(const LibraryImage& image);
  // So that it appears at once when its turn comes.
  void expect(const fs::path& path) { next_ = path; }

 protected:
  void paintEvent(QPaintEvent* event) override;
  const LibraryImage& shown() const { return image_; }
  // From the image's pixels.
  QTransform to_view() const;
  // Into the mask on show. It is not added to `edit_`.
  void draw_stroke(const MaskStroke& stroke);
  // While true, news of the same image leaves `edit_` as it is.
  virtual bool is_being_edited() const { return false; }

  const ImageListModel& images_;
  ImageEdit edit_;
  int margin_ = 0;

 private:
  void read_mask();
  void tint_mask();

  Thumbnails thumbnails_;
  LibraryImage image_;
  fs::path next_;
  QPixmap scaled_;
  qint64 scaled_from_ = 0;
  fs::path mask_file_;
  Image mask_;  // empty: all of it trains
  QImage tint_;
  Background mask_reader_;
};

}  // namespace halftune
