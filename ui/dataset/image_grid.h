#pragma once

#include <QKeyEvent>
#include <QList>
#include <QListView>
#include <QMenu>
#include <QResizeEvent>

#include "ui/common/thumbnails.h"
#include "ui/dataset/image_canvas.h"
#include "ui/dataset/image_list_model.h"

namespace halftune {

// Its selection is the page's, also while one image is shown large in its place.
class ImageGrid final : public QListView {
 public:
  // What the page does for the grid.
  struct Requests {
    std::function<void(ImageTool)> open_large;
    std::function<void()> caption_selected;
  };

  ImageGrid(ImageListModel& images, ImageLibrary& library, Requests requests);

  // With no selection, the current one.
  std::vector<int> selected_rows() const;
  // Returns false, and does nothing, unless the filter shows them all.
  bool select(const std::set<fs::path>& paths);
  // Selects only that row, if there is one.
  void go_to(int row);

  // Excludes the selected images, or includes them if the current one is excluded.
  void toggle_exclusion();
  // The selected images, clockwise.
  void rotate(int quarter_turns);
  void open_large(ImageTool tool) const { requests_.open_large(tool); }
  // With all that can be done to the selected images.
  void fill_menu(QMenu& menu);

 private:
  void keyPressEvent(QKeyEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void dataChanged(const QModelIndex& first, const QModelIndex& last, const QList<int>& roles) override;
  void find_place_again();

  ImageListModel& images_;
  Requests requests_;
  Thumbnails thumbnails_{320};
  fs::path current_path_;
};

inline constexpr int tile_line = 18;

QAbstractItemDelegate* make_image_tile(const ImageListModel& images, Thumbnails& thumbnails, QListView* view);

}  // namespace halftune
