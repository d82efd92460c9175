#pragma once

#include <QAbstractButton>
#include <QFrame>
#include <QPaintEvent>

#include "ui/common/answer_list.h"
#include "ui/common/thumbnails.h"
#include "ui/state/run_session.h"
#include "ui/state/studio.h"

namespace halftune {

// The newest image of each prompt. A click or the space bar emits clicked.
class LatestPreviews final : public QAbstractButton {
 public:
  explicit LatestPreviews(const RunSession& run);
  void refresh();

 private:
  void paintEvent(QPaintEvent* event) override;
  void paint_images(QPainter& painter, const QRectF& area);

  const RunSession& run_;
  Thumbnails thumbnails_{640};
  std::vector<std::string> paths_;
  std::vector<QPixmap> shown_;  // stay until their successors have loaded
  std::int64_t step_ = 0;
};

// The newest text of each prompt, beside the base model's.
class LatestAnswers final : public QFrame {
 public:
  explicit LatestAnswers(Studio& studio);
  void refresh();

 private:
  const RunSession& run_;
  AnswerList* answers_ = new AnswerList;
  QLabel* none_ = paragraph({}, "muted");
};

}  // namespace halftune
