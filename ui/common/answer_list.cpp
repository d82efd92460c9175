#include "ui/common/answer_list.h"

#include <QScrollBar>

#include "ui/common/layout.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

// The columns stay equal, whatever is in them.
QLabel* in_equal_column(QLabel* text) {
  QSizePolicy policy = text->sizePolicy();
  policy.setHorizontalPolicy(QSizePolicy::Ignored);
  text->setSizePolicy(policy);
  text->setAlignment(Qt::AlignLeft | Qt::AlignTop);
  return text;
}

QLabel* answer_label(const QString& name) {
  QLabel* made = in_equal_column(paragraph());
  made->setAccessibleName(name);
  return made;
}

void show_answer(QLabel* target, const std::optional<std::string>& text, const char* look) {
  const QString written = to_qt(text.value_or("")).trimmed();
  const QString shown = !text ? "…" : written.isEmpty() ? "It wrote nothing." : written;
  if (shown == target->text()) return;
  target->setText(shown);
  set_look(target, written.isEmpty() ? "small" : look);
}

}  // namespace

QString tuned_title(std::int64_t step) {
  return step == 0 ? "Before training" : "Tuned, at step " + readable_count(step);
}

AnswerList::AnswerList() : answers_(column({}, large_gap)) {
  QBoxLayout* titles =
      row({{in_equal_column(left_title_), 1}, {in_equal_column(tuned_title_), 1}}, page_margin);
  QScrollArea* area = scrolling(column({answers_, free_space}, 0));
  setLayout(column({titles, {area, 1}}, small_gap));
  // The titles stay above their columns when a scroll bar narrows those.
  QScrollBar* bar = area->verticalScrollBar();
  connect(bar, &QScrollBar::rangeChanged, this, [this, titles, bar](int /*first*/, int last) {
    titles->setContentsMargins(0, 0, last > 0 ? bar->sizeHint().width() : 0, 0);
    if (follows_end_ && is_at_end_) bar->setValue(last);
  });
  connect(bar, &QScrollBar::valueChanged, this,
          [this, bar](int value) { is_at_end_ = value == bar->maximum(); });
}

void AnswerList::add_row() {
  const auto& [prompt, base, tuned] = rows_.emplace_back(Row{
      in_equal_column(paragraph({}, "prompt")), answer_label("Base answer"), answer_label("Tuned answer")});
  answers_->addLayout(column({prompt, row({{base, 1}, {tuned, 1}}, page_margin)}, small_gap));
  is_at_end_ = true;
}

void AnswerList::show_answers(const std::vector<PreviewEvent>& previews, const QString& title,
                              bool follows_end) {
  tuned_title_->setText(title);
  follows_end_ = follows_end;
  if (rows_.empty() || rows_.size() > previews.size()) {
    clear_layout(answers_);
    rows_.clear();
  }
  if (previews.empty()) answers_->addWidget(paragraph("This step has no preview of that prompt.", "muted"));
  while (rows_.size() < previews.size()) add_row();
  for (auto own = rows_.begin(); const PreviewEvent& preview : previews) {
    const auto& [prompt, base, tuned] = *own++;
    prompt->setText(to_qt(preview.prompt));
    show_answer(base, preview.base_text, "muted");
    show_answer(tuned, preview.text, "");
  }
}

}  // namespace halftune
