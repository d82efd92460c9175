#include "ui/common/answer_list.h"

#include <QScrollBar>
#include <utility>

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

QLabel* answer_label(const QString& name, const std::optional<std::string>& text, const char* look) {
  const QString written = to_qt(text.value_or("")).trimmed();
  QLabel* made = written.isEmpty() ? paragraph("It wrote nothing.", "small") : paragraph(written, look);
  made->setAccessibleName(name);
  return in_equal_column(made);
}

}  // namespace

QString tuned_title(std::int64_t step) {
  return step == 0 ? "Before training" : "Tuned, at step " + readable_count(step);
}

AnswerList::AnswerList() : answers_(column({}, large_gap)) {
  QBoxLayout* titles = row(
      {{in_equal_column(label("Base model", "small")), 1}, {in_equal_column(tuned_title_), 1}}, page_margin);
  QScrollArea* area = scrolling(column({answers_, free_space}, 0));
  setLayout(column({titles, {area, 1}}, small_gap));
  // The titles stay above their columns when a scroll bar narrows those.
  QScrollBar* bar = area->verticalScrollBar();
  connect(bar, &QScrollBar::rangeChanged, this, [titles, bar](int /*first*/, int last) {
    titles->setContentsMargins(0, 0, last > 0 ? bar->sizeHint().width() : 0, 0);
  });
}

void AnswerList::show_answers(const std::vector<PreviewEvent>& previews, const QString& title) {
  tuned_title_->setText(title);
  QStringList texts;
  for (const PreviewEvent& preview : previews)
    texts << to_qt(preview.prompt) << to_qt(preview.base_text.value_or(""))
          << to_qt(preview.text.value_or(""));
  if (std::exchange(shown_, texts) == texts) return;
  clear_layout(answers_);
  if (previews.empty()) answers_->addWidget(paragraph("This step has no preview of that prompt.", "muted"));
  for (const PreviewEvent& preview : previews) {
    answers_->addLayout(column({in_equal_column(paragraph(to_qt(preview.prompt), "prompt")),
                                row({{answer_label("Base answer", preview.base_text, "muted"), 1},
                                     {answer_label("Tuned answer", preview.text, ""), 1}},
                                    page_margin)},
                               small_gap));
  }
}

}  // namespace halftune
