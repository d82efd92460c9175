#pragma once

#include <QCheckBox>
#include <QFrame>

#include "ui/common/widgets.h"
#include "ui/dataset/control_view.h"
#include "ui/dataset/picture_grid.h"

namespace halftune {

// The current picture, with its control and its caption's editor.
class PictureDetails final : public QFrame {
 public:
  PictureDetails(Studio& studio, const PictureModel& pictures, PictureGrid& grid);

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;
  const LibraryPicture* current() const;
  void refresh();
  void show_facts(const LibraryPicture& picture);
  QString show_control(const LibraryPicture& picture, const PictureNotes& notes);
  void commit();
  void go_to_next();

  Studio& studio_;
  const PictureModel& pictures_;
  PictureGrid& grid_;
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
  QCheckBox* excluded_ = new QCheckBox("Leave out");
};

}  // namespace halftune
