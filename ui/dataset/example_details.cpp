#include <QTextCursor>
#include <QTextEdit>

#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/dataset/example_views.h"

namespace halftune {
namespace {

constexpr int most_marked_words = 200;

QString key_to(const CheckedText& example, bool raw) {
  if (example.rejected) {
    return example.held_out
               ? "The model never trains on this pair. It measures which reply the model prefers."
               : "The model learns to prefer the first highlighted reply to the rejected one.";
  }
  if (!raw && !example.held_out)
    return "The model learns to write what is highlighted. Raw tokens shows all that it reads.";
  return example.held_out ? "The model never trains on this. The highlighted tokens give its perplexity."
                          : "The model reads all of this, and learns to write the highlighted tokens.";
}

template <typename View>
void mark_searched_words(View* view, const QStringList& words) {
  QTextCharFormat found;
  found.setBackground(colours().warning);
  found.setForeground(colours().card);
  QList<QTextEdit::ExtraSelection> marks;
  for (const QString& word : words) {
    for (QTextCursor at = view->document()->find(word); !at.isNull() && marks.size() < most_marked_words;
         at = view->document()->find(word, at)) {
      marks.append({at, found});
    }
  }
  view->setExtraSelections(marks);
  if (marks.isEmpty()) return;
  QTextCursor first = marks.front().cursor;
  first.clearSelection();
  view->setTextCursor(first);
}

}  // namespace

ExampleDetails::ExampleDetails(const ExampleModel& examples, ExampleList& list)
    : examples_(examples), list_(list) {
  set_look(this, "card");
  set_look(text_, "reading");
  text_->setReadOnly(true);
  text_->setUndoRedoEnabled(false);
  text_->document()->setDocumentMargin(0);
  QPushButton* open = icon_button("Open the file", "box-arrow-up-right", [this] {
    if (current() != nullptr) open_outside(current()->path);
  });
  setLayout(
      padded(column({column({row({{place_, 1}, raw_, open}), facts_}, 0), {text_, 1}, {bubbles_, 1}, key_},
                    large_gap),
             large_gap));
  bubbles_->hide();
  raw_->setToolTip("Show the text as the model gets it, with the chat template's own tokens");
  connect(raw_, &QCheckBox::toggled, &list, &ExampleList::show_raw_tokens);
  connect(raw_, &QCheckBox::toggled, this, &ExampleDetails::refresh);
  connect(list.selectionModel(), &QItemSelectionModel::currentChanged, this, &ExampleDetails::refresh);
}

void ExampleDetails::changeEvent(QEvent* event) {
  QFrame::changeEvent(event);
  if (event->type() == QEvent::StyleChange && layout() != nullptr) refresh();
}

const CheckedText* ExampleDetails::current() const {
  return list_.currentIndex().isValid() ? &examples_.example(list_.currentIndex().row()) : nullptr;
}

void ExampleDetails::refresh() {
  const CheckedText* example = current();
  if (example == nullptr) return;
  place_->set_text(examples_.place_of(*example));
  facts_->setText(example_facts(*example) + (example->held_out ? " · for validation" : ""));
  const bool raw = raw_->isChecked() || example->messages.empty();
  key_->setText(key_to(*example, raw));
  raw_->setVisible(!example->messages.empty());
  text_->setVisible(raw);
  bubbles_->setVisible(!raw);
  raw ? show_text(*example) : bubbles_->show_example(*example);
  raw ? mark_searched_words(text_, examples_.words()) : mark_searched_words(bubbles_, examples_.words());
}

void ExampleDetails::show_text(const CheckedText& example) {
  QTextCharFormat only_read;
  only_read.setForeground(colours().muted);
  text_->clear();
  QTextCursor end(text_->document());
  end.beginEditBlock();
  // A line break is a token too, which needs something to be highlighted on.
  const auto add = [&](QString tokens, const QTextCharFormat& format) {
    end.insertText(tokens.replace('\n', break_sign + QString('\n')), format);
  };
  for (const TextRun& run : text_runs(example)) add(run.text, run.trained ? trained_format() : only_read);
  if (example.rejected) {
    QTextCharFormat heading;
    heading.setFontWeight(QFont::DemiBold);
    end.insertText(QString(end.atBlockStart() ? "\n" : "\n\n") + "Rejected in its place\n", heading);
    add(to_qt(*example.rejected), rejected_format());
  }
  end.endEditBlock();
  text_->moveCursor(QTextCursor::Start);
}

}  // namespace halftune
