#include "ui/dataset/image_details.h"

#include <QAbstractItemModel>
#include <QAbstractItemView>
#include <QItemSelectionModel>
#include <QTextCursor>

#include "data/images/captions.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {

ImageDetails::ImageDetails(Studio& studio, const ImageListModel& images, ImageGrid& grid)
    : studio_(studio), images_(images), grid_(grid), view_(new ImageView(studio, images, 800)) {
  set_look(this, "card");
  view_->setMinimumHeight(60);
  caption_->setMinimumHeight(68);
  caption_->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Ignored);
  const auto opener = [&grid](const QString& name, const QString& icon, ImageTool tool) {
    return icon_button(name, icon, [&grid, tool] { grid.open_large(tool); });
  };
  tools_ =
      holder(row({opener("Open large (Enter)", "arrows-angle-expand", ImageTool::none),
                  opener("Crop (C)", "crop", ImageTool::crop), opener("Mask (M)", "brush", ImageTool::mask)},
                 0));
  images_row_ = holder(row({{view_, 1}, {control_, 1}}, 6));
  excluded_->setToolTip("Do not train on the selected images (Delete). Their files stay.");
  setLayout(padded(column({row({{name_, 1}, tools_, excluded_}),
                           {images_row_, 2},
                           facts_,
                           {caption_, 1},
                           source_,
                           trained_,
                           loss_,
                           warnings_},
                          6),
                   large_gap));
  control_->hide();
  caption_->installEventFilter(this);

  idle_.setSingleShot(true);
  idle_.setInterval(1500);
  connect(&idle_, &QTimer::timeout, this, &ImageDetails::commit);
  connect(&studio, &Studio::about_to_save, this, &ImageDetails::commit);
  connect(&studio.library, &ImageLibrary::about_to_relist, this, &ImageDetails::commit);
  connect(caption_, &QPlainTextEdit::textChanged, this, [this] {
    typed_ = true;
    idle_.start();
  });
  connect(excluded_, &QCheckBox::clicked, &grid, &ImageGrid::toggle_exclusion);
  connect(grid.selectionModel(), &QItemSelectionModel::currentChanged, this, [this] {
    commit();
    refresh();
  });
  connect(&images, &QAbstractItemModel::dataChanged, this, &ImageDetails::refresh);
  connect(grid.selectionModel(), &QItemSelectionModel::selectionChanged, this, &ImageDetails::refresh);
  connect(&images, &QAbstractItemModel::modelReset, this, &ImageDetails::refresh);
}

void ImageDetails::stand_beside(QWidget* large_view) {
  large_view_ = large_view;
  for (QWidget* part : std::initializer_list<QWidget*>{view_, tools_})
    part->setVisible(large_view == nullptr);
  refresh();
}

void ImageDetails::go_to_caption() {
  caption_->setFocus();
  caption_->moveCursor(QTextCursor::End);
}

const LibraryImage* ImageDetails::current() const {
  return grid_.currentIndex().isValid() ? &images_.image(grid_.currentIndex().row()) : nullptr;
}

void ImageDetails::refresh() {
  const LibraryImage* image = current();
  if (image == nullptr) return;
  show_facts(*image);
  if (large_view_ == nullptr) view_->show_image(*image);
  caption_->setEnabled(image->problem.empty());
  caption_->setPlaceholderText(image->table_caption.empty()
                                   ? images_.caption_advice() + " Enter goes to the next image."
                                   : "Left empty, it goes back to the table's caption.");
  if (typed_) return;
  // Tidying the text that has just been saved would move the cursor, and a table's caption must not come back
  // under the hands of somebody who has cleared it to write another.
  const std::string entered = caption_from(caption_->toPlainText().toStdString());
  if (std::exchange(edited_file_, image->caption_file) == image->caption_file &&
      (entered == image->written_caption() || (entered == image->caption && caption_->hasFocus()))) {
    return;
  }
  const QSignalBlocker not_typing(caption_);
  caption_->setPlainText(to_qt(image->written_caption()));
  caption_->moveCursor(QTextCursor::End);
}

void ImageDetails::show_facts(const LibraryImage& image) {
  const ImageNotes notes = images_.notes(image);
  const std::optional<std::int64_t> tokens = images_.tokens(image);
  QStringList facts;
  if (image.size) {
    facts << size_text(notes.cutout.size_from(*image.size)) +
                 (notes.bucket ? " → " + size_text(*notes.bucket) : "");
    if (notes.cutout.area) facts << "cropped";
    if (notes.cutout.quarter_turns != 0) facts << "rotated";
  }
  if (image.damage.empty() && tokens)
    facts << counted(*tokens, "token") + (tokens > 75 ? ", read 75 at a time" : "");
  if (notes.repeats > 1) facts << counted(notes.repeats, "repeat");
  if (notes.masked) facts << "masked";
  if (notes.held_out) facts << "for validation";
  if (notes.regularization_image) facts << "regularization image";
  facts << show_control(image, notes);
  facts.removeAll(QString());
  name_->set_text(to_qt(image.name));
  facts_->setText(facts.join(" · "));
  trained_->set_text(images_.use_text(image));
  const QString table = to_qt(image.table.filename());
  source_->set_text(image.caption.empty() ? "From " + table + ". An edit goes to a file of its own."
                                          : "Replaces the caption in " + table + ".");
  source_->setVisible(!image.table_caption.empty());
  show_unless_empty(loss_, notes.loss ? loss_explanation(*notes.loss) : "");
  show_unless_empty(warnings_, notes.warning_texts().join('\n'));
  excluded_->setChecked(notes.excluded);
  const std::size_t selected = grid_.selected_rows().size();
  excluded_->setText(selected > 1 ? QString("Exclude %1").arg(selected) : "Exclude");
}

// Returns where it comes from, if that is worth saying.
QString ImageDetails::show_control(const LibraryImage& image, const ImageNotes& notes) {
  control_->setVisible(notes.control != ControlKind::none);
  images_row_->setVisible(large_view_ == nullptr || notes.control != ControlKind::none);
  ControlSource source{
      .modified = image.modified, .bucket = notes.bucket.value_or(Size()), .cutout = notes.cutout};
  QString origin;
  if (notes.bucket && notes.control == ControlKind::edges) {
    const ControlNetSettings& canny = studio_.document.settings().controlnet;
    source.file = image.path;
    source.canny = {canny.canny_low, canny.canny_high};
    origin = QString("edges at %1 to %2").arg(canny.canny_low).arg(canny.canny_high);
  } else if (notes.bucket && !image.control.empty()) {
    source.file = image.control;
    source.modified = image.control_modified;
    if (notes.control == ControlKind::reference) source.target = notes.cutout.size_from(*image.size);
    origin = (source.target ? "reference " : "control ") +
             to_qt(image.control.parent_path().filename() / image.control.filename());
  }
  control_->show_control(source);
  return origin;
}

void ImageDetails::commit() {
  idle_.stop();
  if (!std::exchange(typed_, false)) return;
  studio_.library.set_captions("caption",
                               {{edited_file_, caption_from(caption_->toPlainText().toStdString())}});
}

bool ImageDetails::eventFilter(QObject* watched, QEvent* event) {
  if (watched != caption_) return false;
  if (event->type() == QEvent::FocusOut) {
    commit();
    refresh();
  }
  if (event->type() != QEvent::KeyPress) return false;
  const int key = static_cast<QKeyEvent*>(event)->key();
  if (key == Qt::Key_Escape) (large_view_ != nullptr ? large_view_ : &grid_)->setFocus();
  if (key != Qt::Key_Return && key != Qt::Key_Enter) return false;
  commit();
  grid_.go_to(grid_.currentIndex().row() + 1);
  return true;
}

}  // namespace halftune
