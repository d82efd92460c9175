#include "ui/dataset/image_canvas.h"

#include <QKeyEvent>
#include <QMouseEvent>

#include "ui/common/theme.h"

namespace halftune {
namespace {

constexpr double handle_reach = 10;
constexpr double steps_along_an_image = 40;

QPointF direction_of(int key) {
  const auto axis = [key](Qt::Key less, Qt::Key more) {
    return key == more ? 1.0 : key == less ? -1.0 : 0.0;
  };
  return {axis(Qt::Key_Left, Qt::Key_Right), axis(Qt::Key_Up, Qt::Key_Down)};
}

Qt::CursorShape cursor_over(Qt::Edges edges) {
  if (edges == (Qt::LeftEdge | Qt::TopEdge) || edges == (Qt::RightEdge | Qt::BottomEdge))
    return Qt::SizeFDiagCursor;
  if (!edges.testAnyFlags(Qt::TopEdge | Qt::BottomEdge)) return Qt::SizeHorCursor;
  return edges.testAnyFlags(Qt::LeftEdge | Qt::RightEdge) ? Qt::SizeBDiagCursor : Qt::SizeVerCursor;
}

// White within black, to be seen on any image.
void outline(QPainter& painter, const std::function<void()>& draw) {
  painter.setBrush(Qt::NoBrush);
  for (const QPen& pen : {QPen(QColor(0, 0, 0, 160), 3), QPen(Qt::white, 1.5)}) {
    painter.setPen(pen);
    draw();
  }
}

}  // namespace

ImageCanvas::ImageCanvas(Studio& studio, const ImageListModel& images, Commit commit)
    : ImageView(studio, images, 2048), commit_(std::move(commit)) {
  setAccessibleName("Large image");
  setFocusPolicy(Qt::StrongFocus);
  setMouseTracking(true);
  setMinimumSize(200, 120);
  margin_ = static_cast<int>(handle_reach);
  connect(&studio, &Studio::about_to_save, this, &ImageCanvas::finish);
  connect(&studio.library, &ImageLibrary::about_to_relist, this, &ImageCanvas::finish);
}

void ImageCanvas::set_tool(ImageTool tool) {
  finish();
  tool_ = tool;
  tool == ImageTool::none ? unsetCursor() : setCursor(Qt::CrossCursor);
  update();
}

void ImageCanvas::finish() {
  pressed_at_.reset();
  // Copies, since committing shows the image anew.
  if (std::exchange(editing_, false))
    commit_(tool_ == ImageTool::crop ? "cropping" : "masking", LibraryImage(shown()), ImageEdit(edit_));
}

CropBox ImageCanvas::bounds() const {
  return {to_qt(turned(edit_.cutout.whole, edit_.cutout.quarter_turns)), ratio_};
}

QTransform ImageCanvas::to_turned() const {
  return placement(to_qt(edit_.cutout.whole), edit_.cutout.quarter_turns, {{}, bounds().image});
}

QRectF ImageCanvas::box() const {
  return to_turned().mapRect(to_qt(edit_.cutout.area_in(edit_.cutout.whole)));
}

void ImageCanvas::set_box(const QRectF& box) {
  const Size whole = edit_.cutout.whole;
  const QRectF stored = to_turned().inverted().mapRect(box);
  const std::int64_t width = std::clamp<std::int64_t>(std::llround(stored.width()), 1, whole.width);
  const std::int64_t height = std::clamp<std::int64_t>(std::llround(stored.height()), 1, whole.height);
  edit_.cutout.area =
      Area{std::clamp<std::int64_t>(std::llround(stored.left()), 0, whole.width - width),
           std::clamp<std::int64_t>(std::llround(stored.top()), 0, whole.height - height), width, height};
  if (Size{width, height} == whole) edit_.cutout.area.reset();
  editing_ = true;
  update();
}

void ImageCanvas::reshape_crop() {
  if (!is_usable()) return;
  set_box(bounds().scaled(box(), 1));
  finish();
}

void ImageCanvas::set_brush(MaskAction action, int width) {
  finish();
  action_ = action;
  brush_width_ = width;
  update();
}

void ImageCanvas::fill_mask(MaskAction action) {
  if (!is_usable()) return;
  finish();
  if (action != MaskAction::invert) edit_.strokes.clear();
  draw_stroke(edit_.strokes.emplace_back(MaskStroke{action}));
  editing_ = true;
  finish();
}

QPointF ImageCanvas::brush_place() const {
  const QSizeF image = bounds().image;
  return {brush_.x() * image.width(), brush_.y() * image.height()};
}

double ImageCanvas::brush_radius() const {
  const QSizeF image = bounds().image;
  return std::max(1.0, std::round(std::max(image.width(), image.height()) * brush_width_ / 200));
}

void ImageCanvas::move_brush(QPointF to, bool paints) {
  const QSizeF image = bounds().image;
  brush_ = {std::clamp(to.x() / image.width(), 0.0, 1.0), std::clamp(to.y() / image.height(), 0.0, 1.0)};
  update();
  if (!paints) return;
  const QPointF stored = to_turned().inverted().map(brush_place());
  const Pixel point{static_cast<std::int64_t>(stored.x()), static_cast<std::int64_t>(stored.y())};
  if (!std::exchange(editing_, true))
    edit_.strokes.push_back({action_, static_cast<std::int64_t>(brush_radius())});
  MaskStroke& stroke = edit_.strokes.back();
  const Pixel last = stroke.points.empty() ? point : stroke.points.back();
  // A pointer reports far more places than a stroke needs.
  if (!stroke.points.empty() &&
      8 * std::max(std::abs(point.x - last.x), std::abs(point.y - last.y)) <= stroke.radius)
    return;
  stroke.points.push_back(point);
  draw_stroke({stroke.action, stroke.radius, {last, point}});
}

void ImageCanvas::mousePressEvent(QMouseEvent* event) {
  if (event->button() != Qt::LeftButton || !is_usable()) return;
  finish();
  pressed_at_ = turned_to_view().inverted().map(event->position());
  if (tool_ == ImageTool::mask) return move_brush(*pressed_at_, true);
  pressed_box_ = box();
  held_edges_ = CropBox::edges_near(turned_to_view().mapRect(pressed_box_), event->position(), handle_reach);
  if (held_edges_ || (edit_.cutout.area && pressed_box_.contains(*pressed_at_))) return;
  pressed_box_ = bounds().moved({*pressed_at_, QSizeF(0, 0)}, {});
  held_edges_ = Qt::RightEdge | Qt::BottomEdge;
}

void ImageCanvas::mouseMoveEvent(QMouseEvent* event) {
  if (!is_usable()) return;
  const QPointF place = turned_to_view().inverted().map(event->position());
  if (tool_ == ImageTool::mask) return move_brush(place, pressed_at_.has_value());
  if (!pressed_at_) return follow_pointer(event->position());
  // A click is no crop.
  if (!editing_ && (event->position() - turned_to_view().map(*pressed_at_)).manhattanLength() < 4) return;
  set_box(held_edges_ ? bounds().resized(pressed_box_, held_edges_, place)
                      : bounds().moved(pressed_box_, place - *pressed_at_));
}

void ImageCanvas::follow_pointer(QPointF place) {
  const QRectF frame = turned_to_view().mapRect(box());
  const Qt::Edges edges = CropBox::edges_near(frame, place, handle_reach);
  setCursor(edges                                        ? cursor_over(edges)
            : edit_.cutout.area && frame.contains(place) ? Qt::SizeAllCursor
                                                         : Qt::CrossCursor);
}

void ImageCanvas::mouseReleaseEvent(QMouseEvent* /*event*/) { finish(); }

bool ImageCanvas::crop_by_key(const QKeyEvent& event, QPointF step) {
  const bool grows = event.key() == Qt::Key_Plus || event.key() == Qt::Key_Equal;
  if (grows || event.key() == Qt::Key_Minus) {
    set_box(bounds().scaled(box(), grows ? 1 / 0.95 : 0.95));
  } else if (step.isNull()) {
    return false;
  } else if (event.modifiers().testFlag(Qt::ShiftModifier)) {
    const QPointF corner = box().bottomRight() + step;
    if (corner.x() > box().left() && corner.y() > box().top())
      set_box(bounds().resized(box(), step.x() != 0 ? Qt::RightEdge : Qt::BottomEdge, corner));
  } else {
    set_box(bounds().moved(box(), step));
  }
  return true;
}

void ImageCanvas::keyPressEvent(QKeyEvent* event) {
  if (!is_usable()) return event->ignore();
  const QSizeF image = bounds().image;
  const double stride =
      std::max(1.0, std::round(std::max(image.width(), image.height()) / steps_along_an_image));
  const QPointF step = direction_of(event->key()) *
                       (event->modifiers().testFlag(Qt::ControlModifier) ? std::ceil(stride / 10) : stride);
  if (tool_ == ImageTool::crop) return event->setAccepted(crop_by_key(*event, step));
  if (step.isNull() && event->key() != Qt::Key_Space) return event->ignore();
  const bool paints = step.isNull() || event->modifiers().testFlag(Qt::ShiftModifier);
  paints ? move_brush(brush_place(), true) : finish();
  move_brush(brush_place() + step, paints);
}

// A key that is held makes one step in the undo history.
void ImageCanvas::keyReleaseEvent(QKeyEvent* event) {
  if (!event->isAutoRepeat() && !pressed_at_) finish();
}

void ImageCanvas::focusOutEvent(QFocusEvent* event) {
  finish();
  ImageView::focusOutEvent(event);
}

void ImageCanvas::draw_crop(QPainter& painter) const {
  const QRectF frame = turned_to_view().mapRect(box());
  outline(painter, [&] { painter.drawRect(frame); });
  painter.setPen(QColor(0, 0, 0, 160));
  painter.setBrush(Qt::white);
  for (const double x : {frame.left(), frame.center().x(), frame.right()}) {
    for (const double y : {frame.top(), frame.center().y(), frame.bottom()}) {
      if (QPointF(x, y) != frame.center()) painter.drawRect(QRectF(x - 4, y - 4, 8, 8));
    }
  }
  const Size size = edit_.cutout.size_from(edit_.cutout.whole);
  const std::optional<Size> bucket = images_.bucket_for(shown(), size);
  const QString words = size_text(size) + (bucket ? " → " + size_text(*bucket) : "");
  const QRectF sign(frame.topLeft() + QPointF(8, 8), QSizeF(fontMetrics().horizontalAdvance(words) + 12, 20));
  painter.setPen(Qt::NoPen);
  painter.setBrush(QColor(0, 0, 0, 170));
  painter.drawRoundedRect(sign, 4, 4);
  painter.setPen(Qt::white);
  painter.drawText(sign, Qt::AlignCenter, words);
}

void ImageCanvas::draw_brush(QPainter& painter) const {
  const QPointF reach(brush_radius(), brush_radius());
  const QRectF brush = turned_to_view().mapRect(QRectF(brush_place() - reach, brush_place() + reach));
  outline(painter, [&] { painter.drawEllipse(brush); });
}

void ImageCanvas::paintEvent(QPaintEvent* event) {
  ImageView::paintEvent(event);
  QPainter painter(this);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(colours().accent);
  if (hasFocus()) painter.drawRoundedRect(QRectF(rect()).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6);
  if (is_usable()) tool_ == ImageTool::crop ? draw_crop(painter) : draw_brush(painter);
}

}  // namespace halftune
