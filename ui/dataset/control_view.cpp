#include "ui/dataset/control_view.h"

#include "data/images/control.h"
#include "data/images/image_edit.h"
#include "data/images/reference.h"

namespace halftune {

ControlView::ControlView() { setAccessibleName("Control image"); }

void ControlView::show_control(const ControlSource& source) {
  if (std::exchange(source_, source) == source) return;
  setAccessibleName(source.target ? "Reference image" : "Control image");
  reader_.cancel();
  take({});
  if (source.file.empty()) return;
  reader_.append(
      [source] {
        const Size whole = image_size(source.file);
        const Cutout cutout = ImageEdit{source.cutout}.cutout_of_reference(whole);
        const Size kept = cutout.size_from(whole);
        if (source.target) {
          const auto [size, crop] = paired_reference(kept, *source.target, source.bucket, 1);
          if (crop) return to_qt(load_image(source.file, size, *crop, cutout));
        }
        const Image image = load_image(source.file, source.bucket, central_crop(kept, source.bucket), cutout);
        return to_qt(source.canny ? canny_edges(image, source.canny->first, source.canny->second) : image);
      },
      [this](QImage image) { take(QPixmap::fromImage(std::move(image))); },
      // The check says what is wrong with the file.
      [](const QString&) {});
}

void ControlView::take(QPixmap image) {
  image_ = std::move(image);
  update();
}

void ControlView::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  if (image_.isNull()) {
    draw_image(painter, image_, rect());
    return;
  }
  // A painter only samples, and would lose thin edges on the way down.
  const QRectF place = fitted(image_.size(), rect());
  draw_image(painter,
             image_.scaled((place.size() * devicePixelRatio()).toSize(), Qt::KeepAspectRatio,
                           Qt::SmoothTransformation),
             place);
}

}  // namespace halftune
