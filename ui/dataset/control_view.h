#pragma once

#include <QWidget>
#include <optional>

#include "ui/common/thumbnails.h"

namespace halftune {

struct ControlSource {
  fs::path file;
  fs::file_time_type modified;
  Size bucket;
  Cutout cutout;                                               // its image's
  std::optional<std::pair<std::int64_t, std::int64_t>> canny;  // the thresholds, if its edges are meant
  std::optional<Size> target;                                  // of a reference: the size of its image

  bool operator==(const ControlSource&) const = default;
};

// An image's control or reference, cropped as the model gets it.
class ControlView final : public QWidget {
 public:
  ControlView();

  // With no file, a blank.
  void show_control(const ControlSource& source);

 private:
  void paintEvent(QPaintEvent* event) override;
  void take(QPixmap image);

  ControlSource source_;
  QPixmap image_;
  Background reader_;
};

}  // namespace halftune
