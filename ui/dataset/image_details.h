#pragma once

#include <QCheckBox>
#include <QFrame>

#include "ui/common/widgets.h"
#include "ui/dataset/control_view.h"
#include "ui/dataset/image_grid.h"

namespace halftune {

// The current image, with its control and its caption's editor.
class ImageDetails final : public QFrame {
 public:
  ImageDetails(Studio& studio, const ImageListModel& images, ImageGrid& grid);

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;
  const LibraryImage* current() const;
  void refresh();
  void show_facts(const LibraryImage& image);
  QString show_control(const LibraryImage& image, const ImageNotes& notes);
  void commit();
  void go_to_next();

  Studio& studio_;
  const ImageListModel& images_;
  ImageGrid& grid_;
  Thumbnails thumbnails_{640};
  fs::path edited_file_;
  bool typed_ = false;
  QTimer idle_;
  QWidget* view_ = new QWidget;
  ControlView* control_ = new ControlView;
  ElidedLabel* name_ = new ElidedLabel("strong", Qt::ElideMiddle);
  QLabel* facts_ = paragraph({}, "small");
  QPlainTextEdit* caption_ = lines_field("Caption");
  ElidedLabel* trained_ = new ElidedLabel("small");
  ElidedLabel* source_ = new ElidedLabel("small");
  QLabel* loss_ = paragraph({}, "small");
  QLabel* warnings_ = paragraph({}, "warning");
  QCheckBox* excluded_ = new QCheckBox("Exclude");
};

}  // namespace halftune
