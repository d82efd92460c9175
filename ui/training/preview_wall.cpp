#include "ui/training/preview_wall.h"

#include <QAbstractButton>
#include <cstdlib>

#include "run/likeness.h"
#include "ui/common/context_menu.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr std::size_t most_wall_tiles = 16;
constexpr int focus_margin = 2;

}  // namespace

class PreviewWall::Tile final : public QAbstractButton {
 public:
  Tile(PreviewWall& wall, std::size_t index) : QAbstractButton(&wall), thumbnails_(wall.thumbnails_) {
    setAccessibleName("Preview " + QString::number(index + 1));
    setCursor(Qt::PointingHandCursor);
    setFocusPolicy(Qt::TabFocus);
    connect(this, &Tile::clicked, this, [this, &studio = wall.studio_] { studio.show_step(preview_.step); });
    add_context_menu(this, [this](QMenu& menu) {
      menu.addAction("Show in Results", this, &Tile::click);
      menu.addAction("Open the image", [path = preview_.path] { open_outside(path); });
      if (preview_.score)
        menu.addAction("Open the most alike training image",
                       [path = preview_.score->nearest] { open_outside(path); });
      menu.addAction("Copy the prompt", [prompt = to_qt(preview_.prompt)] { copy_to_clipboard(prompt); });
    });
  }

  void show_preview(const PreviewEvent& preview) {
    preview_ = preview;
    const QString words = to_qt(preview.prompt) + (preview.score ? '\n' + score_line() : "");
    setText(without_mnemonic(words));
    setAccessibleDescription(words);
    setToolTip(plain_tooltip(words));
    take_image();
  }

  // The last one stays until its successor has loaded.
  void take_image() {
    const Thumbnail newest = thumbnails_.find(preview_.path);
    if (!newest.pixmap.isNull() || !newest.problem.isEmpty()) shown_ = newest;
    update();
  }

  void forget() { shown_ = {}; }
  QSize image_size() const { return shown_.pixmap.size().expandedTo({1, 1}); }
  int text_height() const { return small_gap + fontMetrics().height() * (preview_.score ? 2 : 1); }

 private:
  QString score_line() const {
    const PreviewScore& score = *preview_.score;
    return score.copy ? "Nearly a copy of " + to_qt(fs::path(score.nearest).filename())
                      : capitalised(to_qt(score_text(score)));
  }

  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    const QRect inside = rect().adjusted(focus_margin, focus_margin, -focus_margin, -focus_margin);
    const QRectF place = draw_image(painter, shown_.pixmap, inside.adjusted(0, 0, 0, -text_height()));
    const bool copy = preview_.score && preview_.score->copy;
    if (hasFocus() || copy) {
      painter.setPen(QPen(hasFocus() ? colours().accent : colours().warning, focus_margin));
      painter.drawRect(place.adjusted(-1, -1, 1, 1));
    }
    painter.setPen(colours().muted);
    if (!shown_.problem.isEmpty())
      painter.drawText(place, Qt::AlignCenter | Qt::TextWordWrap, "Cannot be read");

    QRect line(inside.left(), inside.bottom() - text_height() + small_gap + 1, inside.width(),
               fontMetrics().height());
    const auto write = [&](const QString& text, const QColor& colour) {
      painter.setPen(colour);
      painter.drawText(line, Qt::AlignCenter, fontMetrics().elidedText(text, Qt::ElideRight, line.width()));
      line.translate(0, line.height());
    };
    write(on_one_line(to_qt(preview_.prompt)), colours().text);
    if (preview_.score) write(on_one_line(score_line()), copy ? colours().warning : colours().muted);
  }

  Thumbnails& thumbnails_;
  PreviewEvent preview_;
  Thumbnail shown_;
};

PreviewWall::PreviewWall(Studio& studio) : studio_(studio) {
  setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
  setMinimumHeight(80);
  // Made now, so that Tab reaches them in the page's order.
  for (std::size_t index = 0; index < most_wall_tiles; ++index)
    tiles_.emplace_back(new Tile(*this, index))->hide();
  connect(&thumbnails_, &Thumbnails::loaded, this, [this] {
    for (Tile* tile : tiles_) {
      if (!tile->isHidden()) tile->take_image();
    }
    arrange();
  });
  connect(&studio.run, &RunSession::replaced, &thumbnails_, &Thumbnails::forget_all);
}

void PreviewWall::show_previews(const std::vector<PreviewEvent>& previews) {
  for (std::size_t index = 0; index < tiles_.size(); ++index) {
    index < previews.size() ? tiles_[index]->show_preview(previews[index]) : tiles_[index]->forget();
    tiles_[index]->setVisible(index < previews.size());
  }
  arrange();
}

void PreviewWall::arrange() {
  const auto count = static_cast<int>(std::ranges::count(tiles_, false, &Tile::isHidden));
  if (count == 0) return;
  const QSize frame(2 * focus_margin, 2 * focus_margin + tiles_[0]->text_height());
  int columns = 1;
  QSize image(0, 0);
  for (int across = 1; across <= count; ++across) {
    const int down = (count + across - 1) / across;
    const QSize cell((width() + gap) / across - gap, (height() + gap) / down - gap);
    const QSize fitting =
        tiles_[0]->image_size().scaled((cell - frame).expandedTo({1, 1}), Qt::KeepAspectRatio);
    if (fitting.width() > image.width()) std::tie(columns, image) = std::pair(across, fitting);
  }
  const int rows = (count + columns - 1) / columns;
  // A prompt may be wider than its image.
  const QSize pitch(std::min((width() + gap) / columns, (image + frame).width() * 5 / 4 + gap),
                    (image + frame).height() + gap);
  const QPoint corner((width() + gap - columns * pitch.width()) / 2,
                      (height() + gap - rows * pitch.height()) / 2);
  for (int index = 0; index < count; ++index) {
    const auto [down, across] = std::div(index, columns);
    tiles_[index]->setGeometry(
        {corner + QPoint(across * pitch.width(), down * pitch.height()), pitch - QSize(gap, gap)});
  }
}

}  // namespace halftune
