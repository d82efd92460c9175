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

  // While that shows the image, the caption's editor takes the room here. With null, the grid is in view.
  void stand_beside(QWidget* large_view);
  void go_to_caption();

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;
  const LibraryImage* current() const;
  void refresh();
  void show_facts(const LibraryImage& image);
  QString show_control(const LibraryImage& image, const ImageNotes& notes);
  void commit();

  Studio& studio_;
  const ImageListModel& images_;
  ImageGrid& grid_;
  QWidget* large_view_ = nullptr;
  fs::path edited_file_;
  bool typed_ = false;
  QTimer idle_;
  ImageView* view_;
  QWidget* images_row_ = nullptr;
  QWidget* tools_ = nullptr;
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
