#pragma once

#include "ui/common/widgets.h"
#include "ui/state/studio.h"

namespace halftune {

// The step that the run suggests, and why. Until previews can be scored, it offers the model for that.
class JudgementView final : public QWidget {
 public:
  explicit JudgementView(Studio& studio);
  void refresh();

 private:
  void showEvent(QShowEvent* event) override;
  bool wants_scores() const;
  void download();
  void end_download(const QString& message);

  Studio& studio_;
  std::optional<bool> has_model_;
  bool downloading_ = false;
  QString news_;  // of the download
  QLabel* reason_ = paragraph();
  QLabel* trust_ = paragraph({}, "small");
  QLabel* offer_ = paragraph({}, "small");
  QPushButton* see_;
  QPushButton* download_;
  Background worker_;
};

}  // namespace halftune
