#pragma once

#include <QFrame>
#include <QRadioButton>
#include <QSlider>

#include "ui/common/widgets.h"
#include "ui/dataset/image_canvas.h"
#include "ui/dataset/image_grid.h"

namespace halftune {

// The grid's current image, large, with the tools that rotate, crop and mask it.
class ImageEditor final : public QFrame {
 public:
  // `close` leads back to the grid, and `write` to the caption.
  ImageEditor(Studio& studio, ImageListModel& images, ImageGrid& grid, const std::function<void()>& close,
              const std::function<void()>& write);

  void choose_tool(ImageTool tool);
  QWidget* canvas() const { return canvas_; }

 private:
  void keyPressEvent(QKeyEvent* event) override;
  QAction* add_command(const QString& name, const QList<QKeySequence>& keys,
                       const std::function<void()>& act);
  QPushButton* tool_button(const QString& name, const QString& icon, Qt::Key key, ImageTool tool);
  QWidget* make_crop_options();
  QWidget* make_mask_options();
  void follow_brush();
  void follow_ratio();
  void remove_part();
  void go(int by);
  void refresh();

  Studio& studio_;
  ImageListModel& images_;
  ImageGrid& grid_;
  std::function<void()> close_;
  std::function<void()> write_;
  ImageCanvas* canvas_;
  QLabel* place_ = label({}, "muted");
  QPushButton* crop_ = nullptr;
  QPushButton* mask_ = nullptr;
  QWidget* tools_ = nullptr;
  QStackedWidget* options_ = new QStackedWidget;
  QComboBox* shape_ = choice_field("Shape of the crop");
  QPushButton* remove_crop_ = button("Remove the crop", {}, [this] { remove_part(); });
  QRadioButton* ignores_ = new QRadioButton("Ignore");
  QRadioButton* trains_ = new QRadioButton("Train");
  QSlider* brush_width_ = new QSlider(Qt::Horizontal);
  QPushButton* remove_mask_ = button("Clear", {}, [this] { remove_part(); });
  QLabel* keys_ = paragraph({}, "small");
};

}  // namespace halftune
