#pragma once

#include <QEvent>
#include <QFrame>

#include "ui/common/widgets.h"
#include "ui/dataset/example_list.h"

namespace halftune {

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
