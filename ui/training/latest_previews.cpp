#include "ui/training/latest_previews.h"

#include <QFont>
#include <cstdlib>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

constexpr std::size_t most_latest_previews = 8;

struct Tiling {
  int columns = 1;
  int rows = 1;
  QSizeF tile{0, 0};
};

Tiling largest_tiling(int count, QSizeF image, QSizeF area) {
  Tiling best;
  for (int columns = 1; columns <= count; ++columns) {
    const int rows = (count + columns - 1) / columns;
    const QSizeF cell((area.width() + gap) / columns - gap, (area.height() + gap) / rows - gap);
    const QSizeF tile = image.scaled(cell, Qt::KeepAspectRatio);
    if (tile.width() > best.tile.width()) best = {columns, rows, tile};
  }
  return best;
}

QString why_no_previews(const RunLog& log) {
  const bool off = log.exists() && log.project.settings.preview.every == 0;
  return off ? "Previews are switched off in the settings." : "Previews appear here as the run goes on.";
}

}  // namespace

LatestPreviews::LatestPreviews(const RunSession& run) : run_(run) {
  setAccessibleName("Latest previews");
  setToolTip("Show all previews");
  setCursor(Qt::PointingHandCursor);
  setFocusPolicy(Qt::TabFocus);
  setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
  connect(&thumbnails_, &Thumbnails::loaded, this, qOverload<>(&QWidget::update));
  connect(&run, &RunSession::replaced, this, [this] {
    shown_.clear();
    paths_.clear();
    thumbnails_.forget_all();
  });
}

void LatestPreviews::refresh() {
  std::vector<std::string> paths;
  const auto& previews = run_.log().previews;
  // The step before fills in for the prompts that are still being generated.
  for (auto step = previews.rbegin(); step != previews.rend() && std::distance(previews.rbegin(), step) < 2;
       ++step) {
    for (std::size_t prompt = paths.size(); prompt < std::min(step->second.size(), most_latest_previews);
         ++prompt) {
      paths.push_back(step->second[prompt].path);
    }
  }
  if (paths == paths_ && !paths.empty()) return;
  paths_ = paths;
  shown_.resize(paths_.size());
  step_ = previews.empty() ? 0 : previews.rbegin()->first;
  update();
}

void LatestPreviews::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.setRenderHint(QPainter::Antialiasing);
  painter.setPen(hasFocus() ? colours().accent : colours().border);
  painter.setBrush(colours().card);
  painter.drawRoundedRect(QRectF(rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8);

  const QRectF inside = rect().adjusted(large_gap + 1, gap + 1, -large_gap - 1, -large_gap);
  const QRectF area = inside.adjusted(0, fontMetrics().height() + gap, 0, 0);
  painter.setPen(colours().muted);
  if (paths_.empty()) {
    painter.drawText(area, Qt::AlignCenter | Qt::TextWordWrap, why_no_previews(run_.log()));
  } else {
    painter.drawText(inside, Qt::AlignRight, "step " + readable_count(step_));
    paint_images(painter, area);
  }
  QFont strong = font();
  strong.setWeight(QFont::DemiBold);
  painter.setFont(strong);
  painter.setPen(colours().text);
  painter.drawText(inside, Qt::AlignLeft, "Previews");
}

void LatestPreviews::paint_images(QPainter& painter, const QRectF& area) {
  for (std::size_t index = 0; index < paths_.size(); ++index) {
    const QPixmap newest = thumbnails_.find(paths_[index]).pixmap;
    if (!newest.isNull()) shown_[index] = newest;
  }
  const auto count = static_cast<int>(shown_.size());
  const auto [columns, rows, tile] = largest_tiling(count, shown_[0].size().expandedTo({1, 1}), area.size());
  const QSizeF pitch = tile + QSizeF(gap, gap);
  const QPointF corner =
      area.center() - QPointF(columns * pitch.width() - gap, rows * pitch.height() - gap) / 2;
  for (int index = 0; index < count; ++index) {
    const auto [down, across] = std::div(index, columns);
    draw_image(painter, shown_[index],
               {corner + QPointF(across * pitch.width(), down * pitch.height()), tile});
  }
}

LatestAnswers::LatestAnswers(Studio& studio) : run_(studio.run) {
  set_look(this, "card");
  setAccessibleName("Latest answers");
  none_->setAlignment(Qt::AlignCenter);
  QPushButton* all = button("Show all", {}, [&studio] { Q_EMIT studio.page_wanted(Page::previews); });
  set_look(all, "link");
  setLayout(column({row({label("Previews", "strong"), free_space, all}), {answers_, 1}, {none_, 1}}, 2));
  layout()->setContentsMargins(large_gap, gap, large_gap, gap);
}

void LatestAnswers::refresh() {
  const auto& previews = run_.log().previews;
  answers_->setVisible(!previews.empty());
  show_unless_empty(none_, previews.empty() ? why_no_previews(run_.log()) : "");
  if (previews.empty()) return;
  const auto& [step, newest] = *previews.rbegin();
  answers_->show_answers(newest, tuned_title(step));
}

}  // namespace halftune
