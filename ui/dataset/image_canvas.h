#pragma once

#include "ui/dataset/crop_box.h"
#include "ui/dataset/image_view.h"

namespace halftune {

enum class ImageTool { none, crop, mask };

// The large image, on which a crop is drawn or a mask painted, by pointer or by keys.
class ImageCanvas final : public ImageView {
 public:
  // Gets the edit when the button or the key is let go.
  using Commit = std::function<void(const QString& description, const LibraryImage&, const ImageEdit&)>;

  ImageCanvas(Studio& studio, const ImageListModel& images, Commit commit);

  ImageTool tool() const { return tool_; }
  void set_tool(ImageTool tool);
  // Of width to height, or 0 for any. `reshape` brings the present crop into it.
  void set_crop_ratio(double ratio) { ratio_ = ratio; }
  void reshape_crop();
  // The width is in percent of the image's longer side.
  void set_brush(MaskAction action, int width);
  // Over the whole image.
  void fill_mask(MaskAction action);
  // Hands in an edit that is under way.
  void finish();

 private:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void keyReleaseEvent(QKeyEvent* event) override;
  void focusOutEvent(QFocusEvent* event) override;
  bool is_being_edited() const override { return editing_; }

  // Crops and the brush are handled in the pixels of the turned image.
  CropBox bounds() const;
  QTransform to_turned() const;
  QTransform turned_to_view() const { return to_turned().inverted() * to_view(); }
  QRectF box() const;
  void set_box(const QRectF& box);
  QPointF brush_place() const;
  double brush_radius() const;
  void move_brush(QPointF to, bool paints);
  void follow_pointer(QPointF place);
  bool crop_by_key(const QKeyEvent& event, QPointF step);
  void draw_crop(QPainter& painter) const;
  void draw_brush(QPainter& painter) const;
  bool is_usable() const { return tool_ != ImageTool::none && images_.is_editable(shown()); }

  Commit commit_;
  ImageTool tool_ = ImageTool::none;
  bool editing_ = false;
  double ratio_ = 0;
  std::optional<QPointF> pressed_at_;
  QRectF pressed_box_;
  Qt::Edges held_edges_;  // none: the whole box is held
  MaskAction action_ = MaskAction::ignore;
  int brush_width_ = 10;
  QPointF brush_{0.5, 0.5};  // in fractions of the turned image
};

}  // namespace halftune
