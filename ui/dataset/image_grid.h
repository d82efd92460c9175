#pragma once

#include <QKeyEvent>
#include <QList>
#include <QListView>
#include <QResizeEvent>

#include "ui/common/thumbnails.h"
#include "ui/dataset/image_list_model.h"

namespace halftune {

class ImageGrid final : public QListView {
 public:
  ImageGrid(ImageListModel& images, ImageLibrary& library);

  // With no selection, the current one.
  std::vector<int> selected_rows() const;
  // Returns false, and does nothing, unless the filter shows them all.
  bool select(const std::set<fs::path>& paths);

  // Excludes the selected images, or includes them if the current one is excluded.
  void toggle_exclusion();

 private:
  void keyPressEvent(QKeyEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void dataChanged(const QModelIndex& first, const QModelIndex& last, const QList<int>& roles) override;
  void find_place_again();

  ImageListModel& images_;
  Thumbnails thumbnails_{320};
  fs::path current_path_;
};

// Dims what the crop cuts off.
void draw_cropped(QPainter& painter, const QPixmap& image, const ImageNotes& notes, const QRectF& area);

QString size_text(Size size);

}  // namespace halftune
