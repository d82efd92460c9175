#pragma once

#include <QCheckBox>
#include <QEvent>
#include <QFrame>
#include <QString>
#include <QTableView>
#include <QTextCharFormat>
#include <QTextEdit>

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

// One message, without the chat template's own marks.
struct Bubble {
  QString title;
  bool is_question = false;
  bool is_rejected = false;
  std::vector<TextRun> runs;

  bool trains() const { return std::ranges::any_of(runs, &TextRun::trained); }
};

// None for a document. Each is cut to that many bytes.
std::vector<Bubble> bubbles_of(const CheckedText& example, std::size_t most_bytes = SIZE_MAX / 2);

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
  void show_raw_tokens(bool raw);

 private:
  std::optional<std::size_t> chosen_;
  bool raw_ = false;
};

class ChatBubbles final : public QTextEdit {
 public:
  ChatBubbles();

  void show_example(const CheckedText& example);

 private:
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void fit_bubbles();
};

// The list's current example in full: as a chat, or token for token as the model will see it.
class ExampleDetails final : public QFrame {
 public:
  ExampleDetails(const ExampleModel& examples, ExampleList& list);

 private:
  void changeEvent(QEvent* event) override;
  const CheckedText* current() const;
  void refresh();
  void show_text(const CheckedText& example);

  const ExampleModel& examples_;
  const ExampleList& list_;
  ElidedLabel* place_ = new ElidedLabel("strong", Qt::ElideMiddle);
  QLabel* facts_ = paragraph({}, "muted");
  QPlainTextEdit* text_ = lines_field("Example");
  ChatBubbles* bubbles_ = new ChatBubbles;
  QCheckBox* raw_ = new QCheckBox("Raw tokens");
  QLabel* key_ = paragraph({}, "small");
};

// The field for dataset.system, of the dataset that the list's current example is from.
QWidget* make_system_field(Studio& studio, const ExampleModel& examples, const ExampleList& list);

}  // namespace halftune
