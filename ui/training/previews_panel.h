#pragma once

#include <QFrame>
#include <QSlider>

#include "ui/common/answer_list.h"
#include "ui/training/judgement_view.h"
#include "ui/training/preview_wall.h"

namespace halftune {

// The previews of one step. It follows the newest, unless the user has gone back to another.
class PreviewsPanel final : public QFrame {
 public:
  explicit PreviewsPanel(Studio& studio);
  void refresh();

 private:
  void show_step();

  Studio& studio_;
  std::vector<std::int64_t> steps_;
  std::optional<std::int64_t> chosen_;
  PreviewWall* wall_;
  AnswerList* answers_ = new AnswerList;
  QSlider* scrubber_ = new QSlider(Qt::Horizontal);
  JudgementView* judgement_;
  QLabel* none_ = paragraph({}, "muted");
  ElidedLabel* step_ = new ElidedLabel("muted");
};

}  // namespace halftune
