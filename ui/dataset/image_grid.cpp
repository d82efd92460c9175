#include "ui/dataset/image_grid.h"

#include <QAbstractItemModel>
#include <QItemSelectionModel>
#include <QScrollBar>

#include "ui/common/context_menu.h"
#include "ui/common/text.h"
#include "ui/common/widgets.h"

namespace halftune {
namespace {

constexpr int least_tile_width = 190;

}  // namespace

ImageGrid::ImageGrid(ImageListModel& images, ImageLibrary& library, Requests requests)
    : images_(images), requests_(std::move(requests)) {
  setAccessibleName("Images");
  setFlow(LeftToRight);
  setWrapping(true);
  setResizeMode(Adjust);
  setUniformItemSizes(true);
  setSelectionMode(ExtendedSelection);
  setVerticalScrollMode(ScrollPerPixel);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setItemDelegate(make_image_tile(images, thumbnails_, this));
  setModel(&images);
  set_look(this, "tiles");
  connect(&thumbnails_, &Thumbnails::loaded, viewport(), qOverload<>(&QWidget::update));
  connect(&library, &ImageLibrary::relisted, &thumbnails_, &Thumbnails::forget_all);
  connect(selectionModel(), &QItemSelectionModel::currentChanged, this, [this](const QModelIndex& index) {
    if (index.isValid()) current_path_ = images_.image(index.row()).path;
  });
  connect(&images, &QAbstractItemModel::modelReset, this, &ImageGrid::find_place_again);
  connect(this, &QAbstractItemView::doubleClicked, this, [this] { open_large(ImageTool::none); });
  add_context_menu(this, [this](QMenu& menu) { fill_menu(menu); });
}

void ImageGrid::find_place_again() {
  int row = images_.rowCount() - 1;
  while (row > 0 && images_.image(row).path.native() != current_path_.native()) --row;
  if (row >= 0) setCurrentIndex(images_.index(row));
}

std::vector<int> ImageGrid::selected_rows() const {
  std::vector<int> rows;
  for (const QItemSelectionRange& range : selectionModel()->selection()) {
    for (int row = range.top(); row <= range.bottom(); ++row) rows.push_back(row);
  }
  if (rows.empty() && currentIndex().isValid()) rows.push_back(currentIndex().row());
  return rows;
}

bool ImageGrid::select(const std::set<fs::path>& paths) {
  // Paths are slow to compare.
  std::unordered_set<std::string_view> wanted;
  for (const fs::path& path : paths) wanted.insert(path.native());
  std::unordered_set<std::string_view> missing = wanted;
  QItemSelection found;
  for (int row = 0; row < images_.rowCount(); ++row) {
    const int first = row;
    for (; row < images_.rowCount() && wanted.contains(images_.image(row).path.native()); ++row)
      missing.erase(images_.image(row).path.native());
    if (row > first) found.select(images_.index(first), images_.index(row - 1));
  }
  if (found.isEmpty() || !missing.empty()) return missing.empty();
  selectionModel()->setCurrentIndex(found.front().topLeft(), QItemSelectionModel::NoUpdate);
  selectionModel()->select(found, QItemSelectionModel::ClearAndSelect);
  scrollTo(currentIndex());
  return true;
}

void ImageGrid::toggle_exclusion() {
  if (!currentIndex().isValid()) return;
  images_.set_excluded(selected_rows(), !images_.is_excluded(images_.image(currentIndex().row())));
}

void ImageGrid::go_to(int row) {
  if (row >= 0 && row < images_.rowCount())
    selectionModel()->setCurrentIndex(images_.index(row), QItemSelectionModel::ClearAndSelect);
}

void ImageGrid::rotate(int quarter_turns) {
  images_.edit("rotating", selected_rows(), [quarter_turns](ImageEdit& edit) {
    edit.cutout.quarter_turns = (edit.cutout.quarter_turns + quarter_turns) % 4;
  });
}

void ImageGrid::fill_menu(QMenu& menu) {
  if (!currentIndex().isValid()) return;
  const LibraryImage& image = images_.image(currentIndex().row());
  const std::vector<int> rows = selected_rows();
  const QString reach = rows.size() > 1 ? ' ' + readable_count(std::ssize(rows)) : "";
  const bool editable = images_.is_editable(image);
  const auto add = [&](const QString& text, const QKeySequence& key, bool enabled,
                       const std::function<void()>& act) {
    QAction* action = menu.addAction(text, key, act);
    action->setShortcutVisibleInContextMenu(true);
    action->setEnabled(enabled);
  };
  if (isVisible()) add("Open large", Qt::Key_Return, true, [this] { open_large(ImageTool::none); });
  add("Crop", Qt::Key_C, editable, [this] { open_large(ImageTool::crop); });
  add("Mask", Qt::Key_M, editable, [this] { open_large(ImageTool::mask); });
  add("Rotate" + reach + " left", Qt::SHIFT | Qt::Key_R, editable, [this] { rotate(3); });
  add("Rotate" + reach + " right", Qt::Key_R, editable, [this] { rotate(1); });
  add("Remove the rotation, crop and mask" + (reach.isEmpty() ? "" : " of" + reach), {},
      std::ranges::any_of(rows,
                          [this](int row) { return !images_.edit_of(images_.image(row)).changes_nothing(); }),
      [this] { images_.edit("removing edits", selected_rows(), [](ImageEdit& edit) { edit = {}; }); });
  menu.addSeparator();
  add("Caption" + reach + "…", {}, true, requests_.caption_selected);
  add("Copy the caption", {}, !image.caption_in_use().empty(),
      [caption = to_qt(image.caption_in_use())] { copy_to_clipboard(caption); });
  add((images_.is_excluded(image) ? "Include" : "Exclude") + reach, Qt::Key_Delete, true,
      [this] { toggle_exclusion(); });
  menu.addSeparator();
  menu.addAction("Copy the path", [path = image.path] { copy_to_clipboard(to_qt(path)); });
  menu.addAction("Open the file", [path = image.path] { open_outside(path); });
  menu.addAction("Open its folder", [path = image.path] { open_outside(path.parent_path()); });
}

void ImageGrid::keyPressEvent(QKeyEvent* event) {
  if (event->modifiers().testAnyFlags(Qt::ControlModifier | Qt::AltModifier))
    return QListView::keyPressEvent(event);
  switch (event->key()) {
    case Qt::Key_Delete:
      return toggle_exclusion();
    case Qt::Key_Return:
    case Qt::Key_Enter:
      return open_large(ImageTool::none);
    case Qt::Key_C:
      return open_large(ImageTool::crop);
    case Qt::Key_M:
      return open_large(ImageTool::mask);
    case Qt::Key_R:
      return rotate(event->modifiers().testFlag(Qt::ShiftModifier) ? 3 : 1);
    default:
      QListView::keyPressEvent(event);
  }
}

// The tiles share the whole width, less a scroll bar.
void ImageGrid::resizeEvent(QResizeEvent* event) {
  const int room = this->width() - verticalScrollBar()->sizeHint().width() - 2;
  const int width = room / std::max(1, room / least_tile_width);
  setGridSize({width, width + 2 * tile_line});
  verticalScrollBar()->setSingleStep(width / 4);
  QListView::resizeEvent(event);
}

// Every tile has the same size, so there is nothing to lay out again.
void ImageGrid::dataChanged(const QModelIndex& /*first*/, const QModelIndex& /*last*/,
                            const QList<int>& /*roles*/) {
  viewport()->update();
}

}  // namespace halftune
