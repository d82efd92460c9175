#pragma once

#include <QEvent>
#include <QFrame>
#include <QString>
#include <QTableView>
#include <QTextCharFormat>

#include "run/engine.h"
#include "ui/common/widgets.h"
#include "ui/dataset/example_model.h"

namespace halftune {

// A stretch of an example whose tokens are all trained on, or none.
struct TextRun {
  QString text;
  bool trained = false;
};

// Those between two bytes, each of which moves back to the start of its letter.
std::vector<TextRun> text_runs(const CheckedText& example, std::size_t first = 0, std::size_t end = SIZE_MAX);

// In the present theme.
QTextCharFormat trained_format();
QTextCharFormat rejected_format();

// A few lines of each example, from around its first trained token. It is a table of one column, since Qt's
// lists visit every row to lay themselves out.
class ExampleList final : public QTableView {
 public:
  explicit ExampleList(ExampleModel& examples);

  // Otherwise the current example stays so when the rows change, if it is still among them.
  void start_at_the_top() { chosen_.reset(); }

 private:
  std::optional<std::size_t> chosen_;
};

// The list's current example in full, as the model will see it.
class ExampleDetails final : public QFrame {
 public:
  ExampleDetails(const ExampleModel& examples, const ExampleList& list);

 private:
  void changeEvent(QEvent* event) override;
  const CheckedText* current() const;
  void refresh();
  void show_text(const CheckedText& example);
  void mark_searched_words();

  const ExampleModel& examples_;
  const ExampleList& list_;
  ElidedLabel* place_ = new ElidedLabel("strong", Qt::ElideMiddle);
  QLabel* facts_ = paragraph({}, "muted");
  QPlainTextEdit* text_ = lines_field("Example");
  QLabel* key_ = paragraph({}, "small");
};

}  // namespace halftune
