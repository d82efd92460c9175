#include "ui/common/layout.h"
#include "ui/training/latest_previews.h"

namespace halftune {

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
