#include "ui/previews/image_viewer.h"

#include <QDialog>
#include <QPen>
#include <QScreen>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr int divider_places = 200;
constexpr int least_full_side = 512;

void draw_title(QPainter& painter, const QRectF& image, const QString& title, Qt::Alignment side) {
  const QRectF text =
      painter.boundingRect(image.adjusted(14, 10, -14, -10), static_cast<int>(side | Qt::AlignTop), title);
  painter.setPen(Qt::NoPen);
  painter.setBrush(QColor(0, 0, 0, 160));
  painter.drawRoundedRect(text.adjusted(-6, -2, 6, 2), 4, 4);
  painter.setPen(Qt::white);
  painter.drawText(text, title);
}

}  // namespace

ImageViewer::ImageViewer() {
  setAccessibleName("Before and after");
  setOrientation(Qt::Horizontal);
  setRange(0, divider_places);
  setSingleStep(divider_places / 20);
  setValue(divider_places / 2);
  setFocusPolicy(Qt::StrongFocus);
  setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
  setMinimumHeight(100);
  connect(&images_, &Thumbnails::loaded, this, qOverload<>(&QWidget::update));
}

void ImageViewer::show_images(TitledImage after, TitledImage before) {
  after_ = std::move(after);
  before_ = std::move(before);
  setCursor(before_.path.empty() ? Qt::ArrowCursor : Qt::SplitHCursor);
  update();
}

void ImageViewer::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  const Thumbnail after = images_.find(after_.path);
  const QPixmap before = images_.find(before_.path).pixmap;
  const QRectF whole = draw_image(painter, after.pixmap, rect());
  place_ = whole;
  painter.setRenderHint(QPainter::Antialiasing);
  if (hasFocus()) {
    painter.setPen(QPen(colours().accent, 2));
    painter.drawRect(whole.adjusted(1, 1, -1, -1));
  }
  if (after.pixmap.isNull()) {
    painter.setPen(colours().muted);
    painter.drawText(place_.adjusted(gap, 0, -gap, 0), Qt::AlignCenter | Qt::TextWordWrap,
                     after_.path.empty() ? "This step has no preview. Generate one below." : after.problem);
    return;
  }
  if (!source_title_.isEmpty()) {
    place_.setLeft(whole.center().x());
    draw_title(painter, whole, source_title_, Qt::AlignLeft);
  }
  if (!before.isNull()) {
    const double x = place_.left() + place_.width() * value() / divider_places;
    painter.setClipRect(QRectF(place_.topLeft(), QPointF(x, place_.bottom())));
    draw_image(painter, before, whole);
    painter.setClipping(false);
    paint_divider(painter, x);
    draw_title(painter, place_, before_.title, Qt::AlignLeft);
  }
  draw_title(painter, place_, after_.title, Qt::AlignRight);
}

void ImageViewer::paint_divider(QPainter& painter, double x) const {
  const QPointF knob(x, place_.bottom() - 24);
  painter.setPen(QPen(Qt::white, 2));
  painter.drawLine(QPointF(x, place_.top()), QPointF(x, place_.bottom()));
  painter.setPen(QPen(Qt::white, hasFocus() ? 3 : 1));
  painter.setBrush(colours().accent);
  painter.drawEllipse(knob, 13, 13);
  themed_icon("arrow-left-right", &Colours::on_accent)
      .paint(&painter, QRectF(knob - QPointF(7, 7), QSizeF(14, 14)).toRect());
}

void ImageViewer::mouseMoveEvent(QMouseEvent* event) {
  if (place_.width() > 0)
    setValue(qRound((event->position().x() - place_.left()) / place_.width() * divider_places));
}

void ImageViewer::mouseDoubleClickEvent(QMouseEvent* /*event*/) { open_full_size(); }

void ImageViewer::open_full_size() {
  QPixmap image = images_.find(after_.path).pixmap;
  if (image.isNull()) return;
  const int enlargement = std::max(1, least_full_side / std::max(image.width(), image.height()));
  auto* window = new QDialog(this);
  window->setAttribute(Qt::WA_DeleteOnClose);
  window->setWindowTitle(to_qt(after_.path.filename()) + QString(" (%1%)").arg(100 * enlargement));
  image = image.scaled(image.size() * enlargement);
  image.setDevicePixelRatio(devicePixelRatio());
  QLabel* view = label();
  view->setAccessibleName("Full size");
  view->setAlignment(Qt::AlignCenter);
  view->setPixmap(image);
  QScrollArea* area = scrolling(column({view}));
  area->setFocusPolicy(Qt::StrongFocus);
  window->setLayout(column({area}));
  window->resize(image.deviceIndependentSize().toSize().boundedTo(screen()->availableSize() * 0.9));
  window->show();
}

}  // namespace halftune
