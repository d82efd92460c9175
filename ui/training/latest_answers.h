#pragma once

#include <QFrame>

#include "ui/common/answer_list.h"
#include "ui/state/studio.h"

namespace halftune {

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
