#include "ui/dataset/picture_details.h"

#include <QAbstractItemModel>
#include <QAbstractItemView>
#include <QItemSelectionModel>
#include <QTextCursor>

#include "data/captions.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {

PictureDetails::PictureDetails(Studio& studio, const PictureModel& pictures, PictureGrid& grid)
    : studio_(studio), pictures_(pictures), grid_(grid) {
  set_look(this, "card");
  view_->setMinimumHeight(60);
  caption_->setFixedHeight(68);
  excluded_->setToolTip("Do not train on the selected pictures (Delete). Their files stay.");
  setLayout(padded(column({row({{name_, 1}, excluded_}),
                           {row({{view_, 1}, {control_, 1}}, 6), 1},
                           facts_,
                           caption_,
                           source_,
                           trained_,
                           loss_,
                           warnings_},
                          6),
                   large_gap));
  control_->hide();
  view_->installEventFilter(this);
  caption_->installEventFilter(this);

  idle_.setSingleShot(true);
  idle_.setInterval(1500);
  connect(&idle_, &QTimer::timeout, this, &PictureDetails::commit);
  connect(&studio, &Studio::about_to_save, this, &PictureDetails::commit);
  connect(&studio.library, &PictureLibrary::about_to_relist, this, &PictureDetails::commit);
  connect(caption_, &QPlainTextEdit::textChanged, this, [this] {
    typed_ = true;
    idle_.start();
  });
  connect(excluded_, &QCheckBox::clicked, &grid, &PictureGrid::toggle_exclusion);
  connect(&grid, &QAbstractItemView::activated, this, [this] {
    caption_->setFocus();
    caption_->moveCursor(QTextCursor::End);
  });
  connect(grid.selectionModel(), &QItemSelectionModel::currentChanged, this, [this] {
    commit();
    refresh();
  });
  connect(&pictures, &QAbstractItemModel::dataChanged, this, &PictureDetails::refresh);
  connect(grid.selectionModel(), &QItemSelectionModel::selectionChanged, this, &PictureDetails::refresh);
  connect(&pictures, &QAbstractItemModel::modelReset, this, &PictureDetails::refresh);
  connect(&studio.library, &PictureLibrary::relisted, &thumbnails_, &Thumbnails::forget_all);
  connect(&thumbnails_, &Thumbnails::loaded, view_, qOverload<>(&QWidget::update));
}

const LibraryPicture* PictureDetails::current() const {
  return grid_.currentIndex().isValid() ? &pictures_.picture(grid_.currentIndex().row()) : nullptr;
}

void PictureDetails::refresh() {
  const LibraryPicture* picture = current();
  if (picture == nullptr) return;
  show_facts(*picture);
  view_->update();
  caption_->setEnabled(picture->problem.empty());
  caption_->setPlaceholderText(picture->table_caption.empty()
                                   ? "Say what the picture shows. Enter goes to the next one."
                                   : "Left empty, it goes back to the table's caption.");
  if (typed_) return;
  // Tidying the text that has just been saved would move the cursor, and a table's caption must not come back
  // under the hands of somebody who has cleared it to write another.
  const std::string entered = caption_from(caption_->toPlainText().toStdString());
  if (std::exchange(edited_file_, picture->caption_file) == picture->caption_file &&
      (entered == picture->written_caption() || (entered == picture->caption && caption_->hasFocus()))) {
    return;
  }
  const QSignalBlocker not_typing(caption_);
  caption_->setPlainText(to_qt(picture->written_caption()));
  caption_->moveCursor(QTextCursor::End);
}

void PictureDetails::show_facts(const LibraryPicture& picture) {
  const PictureNotes notes = pictures_.notes(picture);
  const std::int64_t tokens = pictures_.tokens(picture);
  QStringList facts;
  if (picture.size)
    facts << size_text(*picture.size) + (notes.bucket ? " → " + size_text(*notes.bucket) : "");
  if (picture.damage.empty()) facts << counted(tokens, "token") + (tokens > 75 ? ", read 75 at a time" : "");
  if (notes.repeats > 1) facts << counted(notes.repeats, "repeat");
  if (!picture.mask.empty()) facts << "masked";
  if (notes.held_out) facts << "held out for validation";
  if (notes.class_picture) facts << "class picture";
  facts << show_control(picture, notes);
  facts.removeAll(QString());
  name_->set_text(to_qt(picture.name));
  facts_->setText(facts.join(" · "));
  trained_->set_text(pictures_.use_text(picture));
  const QString table = to_qt(picture.table.filename());
  source_->set_text(picture.caption.empty() ? "From " + table + ". An edit goes to a file of its own."
                                            : "Replaces the caption in " + table + ".");
  source_->setVisible(!picture.table_caption.empty());
  show_unless_empty(loss_, notes.loss ? loss_explanation(*notes.loss) : "");
  show_unless_empty(warnings_, notes.warnings.join('\n'));
  excluded_->setChecked(notes.excluded);
  const std::size_t selected = grid_.selected_rows().size();
  excluded_->setText(selected > 1 ? QString("Leave out %1").arg(selected) : "Leave out");
}

// Returns where it comes from, if that is worth saying.
QString PictureDetails::show_control(const LibraryPicture& picture, const PictureNotes& notes) {
  control_->setVisible(notes.control != ControlKind::none);
  ControlSource source{.modified = picture.modified, .bucket = notes.bucket.value_or(Size())};
  QString origin;
  if (notes.bucket && notes.control == ControlKind::edges) {
    const ControlNetSettings& canny = studio_.document.settings().controlnet;
    source.file = picture.path;
    source.canny = {canny.canny_low, canny.canny_high};
    origin = QString("edges at %1 to %2").arg(canny.canny_low).arg(canny.canny_high);
  } else if (notes.bucket && !picture.control.empty()) {
    source.file = picture.control;
    source.modified = picture.control_modified;
    origin = "control " + to_qt(picture.control.parent_path().filename() / picture.control.filename());
  }
  control_->show_control(source);
  return origin;
}

void PictureDetails::commit() {
  idle_.stop();
  if (!std::exchange(typed_, false)) return;
  studio_.library.set_captions("caption",
                               {{edited_file_, caption_from(caption_->toPlainText().toStdString())}});
}

void PictureDetails::go_to_next() {
  commit();
  const int next = grid_.currentIndex().row() + 1;
  if (next < pictures_.rowCount()) {
    grid_.selectionModel()->setCurrentIndex(pictures_.index(next), QItemSelectionModel::ClearAndSelect);
  }
}

bool PictureDetails::eventFilter(QObject* watched, QEvent* event) {
  if (watched == view_ && event->type() == QEvent::Paint && current() != nullptr) {
    QPainter painter(view_);
    draw_cropped(painter, thumbnails_.find(current()->path).pixmap, pictures_.notes(*current()),
                 view_->rect());
  }
  if (watched != caption_) return false;
  if (event->type() == QEvent::FocusOut) {
    commit();
    refresh();
  }
  if (event->type() != QEvent::KeyPress) return false;
  const int key = static_cast<QKeyEvent*>(event)->key();
  if (key == Qt::Key_Escape) grid_.setFocus();
  if (key != Qt::Key_Return && key != Qt::Key_Enter) return false;
  go_to_next();
  return true;
}

}  // namespace halftune
