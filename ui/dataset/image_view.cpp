#include "ui/dataset/image_view.h"

#include <QPainterPath>

#include "ui/common/text.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

constexpr int longest_mask_side = 640;

Size mask_size(Size image) {
  const QSize size = to_qt(image)
                         .toSize()
                         .scaled(longest_mask_side, longest_mask_side, Qt::KeepAspectRatio)
                         .expandedTo({1, 1});
  return {size.width(), size.height()};
}

// In fractions of the whole image, before it is turned.
QRectF trained_part(Size image, const Cutout& cutout, std::optional<Size> bucket) {
  const Size size = cutout.size_from(image);
  const Crop crop = cutout.uncut(central_crop(size, bucket.value_or(size)), bucket.value_or(size));
  const Size kept = turned(bucket.value_or(size), cutout.quarter_turns);
  const QSizeF scaled = to_qt(crop.scaled);
  return QTransform::fromScale(1 / scaled.width(), 1 / scaled.height())
      .mapRect(to_qt(Area{crop.left, crop.top, kept.width, kept.height}));
}

// The painter is in the pixels of `whole`.
void dim_outside(QPainter& painter, QSizeF whole, const QRectF& fractions, int darkness) {
  if (fractions == QRectF(0, 0, 1, 1)) return;
  QPainterPath outside;
  outside.addRect({{}, whole});
  outside.addRect(QTransform::fromScale(whole.width(), whole.height()).mapRect(fractions));
  painter.fillPath(outside, QColor(0, 0, 0, darkness));
}

}  // namespace

QString size_text(Size size) { return QString("%1×%2").arg(size.width).arg(size.height); }

QTransform placement(QSizeF image, int quarter_turns, const QRectF& place) {
  const QSizeF upright = quarter_turns % 2 == 0 ? image : image.transposed();
  const double scale = std::min(place.width() / upright.width(), place.height() / upright.height());
  return QTransform::fromTranslate(place.center().x(), place.center().y())
      .rotate(90 * quarter_turns)
      .scale(scale, scale)
      .translate(-image.width() / 2, -image.height() / 2);
}

void draw_cutout(QPainter& painter, const QPixmap& image, const ImageNotes& notes, const QRectF& area) {
  if (image.isNull()) return void(draw_image(painter, image, area));
  painter.save();
  painter.setRenderHint(QPainter::SmoothPixmapTransform);
  painter.setTransform(placement(image.size(), notes.cutout.quarter_turns, area), true);
  painter.drawPixmap(0, 0, image);
  const Size size = notes.cutout.area ? notes.cutout.whole : Size{image.width(), image.height()};
  dim_outside(painter, image.size(), trained_part(size, notes.cutout, notes.bucket), 165);
  painter.restore();
}

ImageView::ImageView(Studio& studio, const ImageListModel& images, int longest_side)
    : images_(images), thumbnails_(longest_side) {
  connect(&thumbnails_, &Thumbnails::loaded, this, qOverload<>(&QWidget::update));
  connect(&studio.library, &ImageLibrary::relisted, this, [this] {
    thumbnails_.forget_all();
    image_ = {};
  });
}

void ImageView::show_image(const LibraryImage& image) {
  const bool is_same =
      image.path == image_.path && image.dataset == image_.dataset && image.size == image_.size;
  if (is_same && is_being_edited()) return;
  image_ = image;
  const ImageEdit edit = image.size ? images_.edit_of(image).fitted_to(*image.size) : ImageEdit();
  const fs::path mask_file =
      image.mask.empty() && images_.dataset_of(image).alpha_mask ? image.path : image.mask;
  const bool same_mask = is_same && edit.strokes == edit_.strokes && mask_file == mask_file_;
  edit_ = edit;
  mask_file_ = mask_file;
  if (!is_same) {
    mask_ = {};
    tint_ = {};
  }
  if (!same_mask) read_mask();
  update();
}

void ImageView::read_mask() {
  mask_reader_.cancel();
  if (!image_.size || (mask_file_.empty() && edit_.strokes.empty())) {
    mask_ = {};
    return tint_mask();
  }
  const ImageEdit uncut{{edit_.cutout.whole}, edit_.strokes};
  mask_reader_.append(
      [file = mask_file_, size = mask_size(*image_.size), uncut,
       channel = image_.mask.empty() ? MaskChannel::opacity : MaskChannel::brightness] {
        return load_edited_mask(file, channel, size, {.scaled = size}, uncut);
      },
      [this, strokes = edit_.strokes.size()](Image mask) {
        mask_ = std::move(mask);
        // Those that were begun meanwhile.
        for (std::size_t index = strokes; index < edit_.strokes.size(); ++index)
          paint_stroke(mask_, {.scaled = mask_.size}, edit_.cutout.whole, edit_.strokes[index]);
        tint_mask();
      },
      // The check says what is wrong with the file.
      [](const QString&) {});
}

void ImageView::draw_stroke(const MaskStroke& stroke) {
  const Size size = mask_size(edit_.cutout.whole);
  if (mask_.rgb.empty()) mask_ = load_edited_mask({}, MaskChannel::brightness, size, {.scaled = size}, {});
  paint_stroke(mask_, {.scaled = size}, edit_.cutout.whole, stroke);
  tint_mask();
}

void ImageView::tint_mask() {
  tint_ = QImage(to_qt(mask_.size).toSize(), QImage::Format_ARGB32_Premultiplied);
  std::array<QRgb, 256> tints{};
  for (int weight = 0; weight < 256; ++weight)
    tints.at(weight) = qPremultiply(qRgba(235, 30, 90, (255 - weight) * 3 / 5));
  auto* pixels = reinterpret_cast<QRgb*>(tint_.bits());
  for (std::size_t pixel = 0; pixel < mask_.rgb.size() / 3; ++pixel)
    pixels[pixel] = tints[mask_.rgb[3 * pixel]];
  update();
}

QTransform ImageView::to_view() const {
  return placement(to_qt(edit_.cutout.whole), edit_.cutout.quarter_turns,
                   rect().adjusted(margin_, margin_, -margin_, -margin_));
}

void ImageView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  const QPixmap pixmap = thumbnails_.find(image_.path).pixmap;
  thumbnails_.find(next_);
  if (!image_.size) {
    const QRectF place = draw_image(painter, {}, rect());
    painter.setPen(colours().muted);
    if (!image_.damage.empty()) painter.drawText(place, Qt::AlignCenter, "Damaged");
    return;
  }
  const QSizeF whole = to_qt(*image_.size);
  const QTransform transform = to_view();
  // A painter only samples, and would lose fine detail on the way down.
  const QSize size =
      (whole * std::sqrt(transform.determinant()) * devicePixelRatio()).toSize().expandedTo({1, 1});
  if (std::exchange(scaled_from_, pixmap.cacheKey()) != pixmap.cacheKey() || scaled_.size() != size)
    scaled_ = pixmap.isNull() ? pixmap : pixmap.scaled(size, Qt::IgnoreAspectRatio, Qt::SmoothTransformation);
  painter.setRenderHint(QPainter::SmoothPixmapTransform);
  painter.setTransform(transform);
  if (scaled_.isNull()) return painter.fillRect(QRectF({}, whole), colours().hover);
  painter.drawPixmap(QRectF({}, whole), scaled_, scaled_.rect());
  painter.drawImage(QRectF({}, whole), tint_);
  const Cutout& cutout = edit_.cutout;
  // What only the bucket cuts off is dimmed less than what the user has.
  dim_outside(painter, whole,
              trained_part(*image_.size, cutout, images_.bucket_for(image_, cutout.size_from(*image_.size))),
              120);
  dim_outside(painter, whole, trained_part(*image_.size, cutout, std::nullopt), 110);
}

}  // namespace halftune
