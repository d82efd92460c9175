#include "ui/dataset/image_editor.h"

#include <QKeyEvent>

#include "ui/common/context_menu.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr std::array<const char*, 3> key_help = {
    "Left and Right go to other images. R rotates, C crops and M masks. Enter goes to the caption, and "
    "Escape back to all images.",
    "Drag to crop. The arrow keys move the crop, and resize it with Shift; + and − scale it. Ctrl takes "
    "small steps.",
    "The model does not learn what is red. Drag to paint. The arrow keys move the brush, and paint with "
    "Shift; "
    "Space paints a spot, [ and ] size the brush, and X switches it."};

}  // namespace

ImageEditor::ImageEditor(Studio& studio, ImageListModel& images, ImageGrid& grid,
                         const std::function<void()>& close, const std::function<void()>& write)
    : studio_(studio),
      images_(images),
      grid_(grid),
      close_(close),
      write_(write),
      canvas_(new ImageCanvas(
          studio, images,
          [this](const QString& description, const LibraryImage& image, const ImageEdit& edit) {
            studio_.library.image_edits.change(description, {{image.dataset, image.name, edit}});
          })) {
  set_look(this, "card");
  const auto command = [this](const QString& name, const QString& icon, const QKeySequence& key,
                              const std::function<void()>& act) {
    QPushButton* made = icon_button(name, icon, act);
    made->setToolTip(name + " (" +
                     add_command(name, {key}, act)->shortcut().toString(QKeySequence::NativeText) + ')');
    return made;
  };
  const auto rotate = [this](int turns) {
    return [this, turns] {
      canvas_->finish();
      grid_.rotate(turns);
    };
  };
  crop_ = tool_button("Crop", "crop", Qt::Key_C, ImageTool::crop);
  mask_ = tool_button("Mask", "brush", Qt::Key_M, ImageTool::mask);
  tools_ = holder(row({command("Rotate left", "arrow-counterclockwise", Qt::SHIFT | Qt::Key_R, rotate(3)),
                       command("Rotate right", "arrow-clockwise", Qt::Key_R, rotate(1)), crop_, mask_},
                      6));
  for (QWidget* options : {new QWidget, make_crop_options(), make_mask_options()})
    options_->addWidget(options);
  options_->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
  setLayout(
      padded(column({row({button("All images", "grid", close), free_space,
                          command("Previous image", "chevron-left", Qt::Key_PageUp, [this] { go(-1); }),
                          place_, command("Next image", "chevron-right", Qt::Key_PageDown, [this] { go(1); }),
                          free_space, tools_},
                         6),
                     options_,
                     {canvas_, 1},
                     keys_},
                    6),
             large_gap));
  pass_focus(this, canvas_);
  add_command("Switch the brush", {Qt::Key_X},
              [this] { (ignores_->isChecked() ? trains_ : ignores_)->setChecked(true); });
  add_command("Smaller brush", {Qt::Key_BracketLeft},
              [this] { brush_width_->triggerAction(QSlider::SliderPageStepSub); });
  add_command("Larger brush", {Qt::Key_BracketRight},
              [this] { brush_width_->triggerAction(QSlider::SliderPageStepAdd); });
  add_context_menu(canvas_, [this](QMenu& menu) { grid_.fill_menu(menu); });

  auto* refresher = new WhenVisible(this, [this] { refresh(); });
  connect(grid.selectionModel(), &QItemSelectionModel::currentChanged, this, [this, refresher] {
    canvas_->finish();
    refresher->request();
  });
  connect(&images, &QAbstractItemModel::dataChanged, refresher, &WhenVisible::request);
  connect(&images, &QAbstractItemModel::modelReset, refresher, &WhenVisible::request);
  options_->hide();
}

QAction* ImageEditor::add_command(const QString& name, const QList<QKeySequence>& keys,
                                  const std::function<void()>& act) {
  auto* action = new QAction(name, this);
  action->setShortcuts(keys);
  action->setShortcutContext(Qt::WidgetWithChildrenShortcut);
  connect(action, &QAction::triggered, this, act);
  addAction(action);
  return action;
}

QPushButton* ImageEditor::tool_button(const QString& name, const QString& icon, Qt::Key key, ImageTool tool) {
  const auto toggle = [this, tool] { choose_tool(canvas_->tool() == tool ? ImageTool::none : tool); };
  QPushButton* made = button(name, icon, toggle);
  made->setCheckable(true);
  made->setToolTip(name + " (" + add_command(name, {key}, toggle)->shortcut().toString() +
                   "). The file is never changed.");
  set_look(made, "toggle");
  return made;
}

QWidget* ImageEditor::make_crop_options() {
  shape_->addItem("Any shape", 0.0);
  for (const auto& [width, height] :
       {std::pair(1, 1), {4, 5}, {3, 4}, {2, 3}, {9, 16}, {4, 3}, {3, 2}, {16, 9}})
    shape_->addItem(width == height ? "Square" : QString("%1:%2").arg(width).arg(height),
                    1.0 * width / height);
  connect(shape_, &QComboBox::currentIndexChanged, this, &ImageEditor::follow_ratio);
  remove_crop_->setToolTip("Train on the whole image again (Delete)");
  return holder(row({free_space, shape_, remove_crop_}, 6));
}

void ImageEditor::follow_ratio() {
  canvas_->set_crop_ratio(shape_->currentData().toDouble());
  canvas_->reshape_crop();
}

QWidget* ImageEditor::make_mask_options() {
  ignores_->setChecked(true);
  ignores_->setToolTip("Paint over what the model should not learn");
  trains_->setToolTip("Paint over what the model should learn");
  brush_width_->setAccessibleName("Brush size");
  brush_width_->setToolTip("Brush size");
  brush_width_->setRange(1, 40);
  brush_width_->setPageStep(2);
  brush_width_->setValue(11);
  brush_width_->setMaximumWidth(140);
  remove_mask_->setToolTip("Remove all that was painted here (Delete)");
  connect(ignores_, &QRadioButton::toggled, this, &ImageEditor::follow_brush);
  connect(brush_width_, &QSlider::valueChanged, this, &ImageEditor::follow_brush);
  follow_brush();
  // The usual way to mask a subject is to hide everything, and then paint the subject.
  QPushButton* ignore_all = button("Ignore all", {}, [this] {
    canvas_->fill_mask(MaskAction::ignore);
    trains_->setChecked(true);
    canvas_->setFocus();
  });
  ignore_all->setToolTip("Then paint what the model should learn");
  return holder(row({label("Brush", "muted"),
                     ignores_,
                     trains_,
                     {brush_width_, 2},
                     free_space,
                     ignore_all,
                     button("Invert", {}, [this] { canvas_->fill_mask(MaskAction::invert); }),
                     remove_mask_}));
}

void ImageEditor::follow_brush() {
  canvas_->set_brush(ignores_->isChecked() ? MaskAction::ignore : MaskAction::train, brush_width_->value());
}

void ImageEditor::choose_tool(ImageTool tool) {
  canvas_->set_tool(tool);
  crop_->setChecked(tool == ImageTool::crop);
  mask_->setChecked(tool == ImageTool::mask);
  canvas_->setFocus();
  options_->setCurrentIndex(static_cast<int>(tool));
  options_->setVisible(tool != ImageTool::none);
  keys_->setText(key_help.at(static_cast<std::size_t>(tool)));
}

void ImageEditor::remove_part() {
  canvas_->finish();
  canvas_->setFocus();
  const bool crops = canvas_->tool() == ImageTool::crop;
  images_.edit(crops ? "removing the crop" : "clearing the mask", grid_.selected_rows(),
               [crops](ImageEdit& edit) { crops ? edit.cutout.area.reset() : edit.strokes.clear(); });
}

void ImageEditor::go(int by) { grid_.go_to(grid_.currentIndex().row() + by); }

// Whatever the canvas and the buttons have passed on.
void ImageEditor::keyPressEvent(QKeyEvent* event) {
  const bool has_tool = canvas_->tool() != ImageTool::none;
  switch (event->key()) {
    case Qt::Key_Escape:
      return has_tool ? choose_tool(ImageTool::none) : close_();
    case Qt::Key_Return:
    case Qt::Key_Enter:
      return write_();
    case Qt::Key_Delete:
      return has_tool ? remove_part() : grid_.toggle_exclusion();
    case Qt::Key_Left:
      return go(-1);
    case Qt::Key_Right:
      return go(1);
    default:
      event->ignore();
  }
}

void ImageEditor::refresh() {
  const int current = grid_.currentIndex().row();
  if (current < 0) return;
  const LibraryImage& image = images_.image(current);
  canvas_->show_image(image);
  canvas_->expect(current + 1 < images_.rowCount() ? images_.image(current + 1).path : fs::path());
  place_->setText(readable_count(current + 1) + " of " + readable_count(images_.rowCount()));
  for (QWidget* part : std::initializer_list<QWidget*>{tools_, options_})
    part->setEnabled(images_.is_editable(image));
  remove_crop_->setEnabled(images_.edit_of(image).cutout.area.has_value());
  remove_mask_->setEnabled(!images_.edit_of(image).strokes.empty());
}

}  // namespace halftune
