#include "ui/history/run_previews.h"

#include <QScrollBar>
#include <algorithm>

#include "ui/common/context_menu.h"
#include "ui/common/dialogs.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

void open_tile(const QListWidgetItem* tile) {
  const QString file = tile->data(tile_image).toString();
  if (!file.isEmpty()) open_outside(to_path(file));
}

}  // namespace

RunPreviews::RunPreviews() {
  set_look(this, "card");
  set_look(prompt_, "dense");
  prompt_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  set_look(tiles_, "bare");
  tiles_->setAccessibleName("Previews of the runs");
  tiles_->setItemDelegate(tile_);
  tiles_->setFlow(QListView::LeftToRight);
  tiles_->setWrapping(true);
  tiles_->setResizeMode(QListView::Adjust);
  tiles_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  tiles_->setVerticalScrollMode(QListView::ScrollPerPixel);
  tiles_->setMinimumHeight(40);
  tiles_->installEventFilter(this);
  setLayout(padded(column({heading_, prompt_, {tiles_, 1}}, 6), large_gap));
  connect(prompt_, &QComboBox::activated, this, &RunPreviews::fill);
  connect(tiles_, &QListWidget::itemActivated, this, open_tile);
  add_context_menu(tiles_, [this](QMenu& menu) {
    if (!tiles_->currentItem()->data(tile_image).isValid()) return;
    menu.addAction("Open the file", this, [this] {
      if (tiles_->currentItem() != nullptr) open_tile(tiles_->currentItem());
    });
  });
  show_runs({});
}

bool RunPreviews::eventFilter(QObject* /*watched*/, QEvent* event) {
  if (event->type() == QEvent::Resize) fit_tiles();
  return false;
}

void RunPreviews::show_runs(const std::vector<ComparedRun>& runs) {
  const QString chosen = prompt_->currentData().toString();
  prompt_->clear();
  runs_.clear();
  for (const ComparedRun& run : runs) {
    runs_.emplace_back(run.title, run.previews);
    for (const PreviewEvent& preview : run.previews) {
      const QString prompt = to_qt(preview.prompt);
      if (prompt_->findData(prompt) < 0) prompt_->addItem(prompt.simplified(), prompt);
    }
  }
  prompt_->setCurrentIndex(std::max(0, prompt_->findData(chosen)));
  const bool any = prompt_->count() > 0;
  prompt_->setVisible(any && runs.size() > 1);
  heading_->setVisible(prompt_->isHidden());
  heading_->set_text(any && runs.size() == 1
                         ? "Previews of step " + readable_count(runs.front().previews.front().step)
                         : "No previews");
  fill();
}

void RunPreviews::fill() {
  tiles_->clear();
  has_answers_ = false;
  if (prompt_->count() == 0) return;
  const std::string prompt = prompt_->currentData().toString().toStdString();
  for (const auto& [title, previews] : runs_) {
    if (runs_.size() == 1) {
      for (const PreviewEvent& preview : previews) add_tile(&preview, to_qt(preview.prompt).simplified());
    } else {
      const auto found = std::ranges::find(previews, prompt, &PreviewEvent::prompt);
      add_tile(found == previews.end() ? nullptr : &*found, title);
    }
  }
  fit_tiles();
}

void RunPreviews::add_tile(const PreviewEvent* preview, const QString& caption) {
  auto* tile = new QListWidgetItem(preview == nullptr ? "No preview" : "", tiles_);
  tile->setData(tile_caption, caption);
  const QString name = caption + (preview == nullptr ? "" : ", step " + readable_count(preview->step));
  tile->setData(Qt::AccessibleTextRole, name);
  tile->setToolTip(plain_tooltip(name));
  if (preview == nullptr) return;
  tile->setData(tile_image, to_qt(preview->path));
  if (preview->text) tile->setData(tile_answer, answer_excerpt(*preview->text));
  has_answers_ |= preview->text.has_value();
}

// Images are as large as lets all be seen at once.
void RunPreviews::fit_tiles() {
  const int count = tiles_->count();
  const int across = tiles_->width() - tiles_->verticalScrollBar()->sizeHint().width() - 2 * gap;
  const int down = tiles_->height() - small_gap;
  int side = 84;
  for (int columns = 1; columns <= count; ++columns)
    side = std::max(side, std::min(across / columns, down / ((count + columns - 1) / columns)));
  const QSize size =
      has_answers_ ? QSize(across, std::max(72, down / std::max(1, count))) : QSize(side, side);
  for (int row = 0; row < count; ++row) tiles_->item(row)->setSizeHint(size);
  tiles_->doItemsLayout();
}

}  // namespace halftune
