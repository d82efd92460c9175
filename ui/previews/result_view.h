#pragma once

#include <QFrame>

#include "ui/common/answer_list.h"
#include "ui/previews/image_viewer.h"
#include "ui/previews/result_table.h"

namespace halftune {

// One result, alone or against any other: images across a divider, and answers side by side.
class ResultView final : public QFrame {
 public:
  ResultView();

  // Forgets what was chosen to compare with.
  void start_over();
  // `source` is as ImageViewer::expect_source says.
  void expect(Medium medium, const QString& source);

  // `others` are offered for comparing. With `follows_end`, a growing answer stays in view.
  void show_result(Result result, std::vector<Result> others = {}, bool follows_end = false);
  const Result& shown() const { return shown_; }

  // Whatever is shown next is compared with the result that is shown now.
  void pin();
  void open_full_size();
  ImageViewer* viewer() const { return viewer_; }

 private:
  // What `against_` holds, where it is no step.
  static constexpr std::int64_t against_nothing = -1;
  static constexpr std::int64_t against_pinned = -2;

  void offer_others();
  void compare();
  void show_score();

  Medium medium_ = Medium::images;
  QString source_;
  Result shown_;
  std::vector<Result> others_;
  Result pinned_;
  std::optional<std::int64_t> against_;  // unset: the user has not chosen
  bool follows_end_ = false;

  ElidedLabel* heading_ = new ElidedLabel("strong");
  QComboBox* choice_ = choice_field("Compare with");
  QPushButton* full_size_ =
      icon_button("Show at full size", "arrows-fullscreen", [this] { open_full_size(); });
  ImageViewer* viewer_ = new ImageViewer;
  AnswerList* answers_ = new AnswerList;
  ElidedLabel* score_ = new ElidedLabel("small");
  QPushButton* nearest_ = nullptr;
  QWidget* score_line_ = nullptr;
};

}  // namespace halftune
