#pragma once

#include <QBoxLayout>
#include <QWidget>

#include "run/events.h"
#include "ui/common/widgets.h"

namespace halftune {

// Prompts, each with what a language model wrote without the adapter beside what it wrote with it.
class AnswerList final : public QWidget {
 public:
  AnswerList();

  // `title` heads the tuned answers. One that is unset has yet to be written. Selected text survives where it
  // is the same as before. With `follows_end`, the list's end stays in view until the user scrolls away.
  void show_answers(const std::vector<PreviewEvent>& previews, const QString& title,
                    bool follows_end = false);
  // Of the answers on the left, which are the base model's unless this says otherwise.
  void set_left_title(const QString& title) { left_title_->setText(title); }

 private:
  struct Row {
    QLabel *prompt, *base, *tuned;
  };

  void add_row();

  QLabel* left_title_ = label("Base model", "small");
  QLabel* tuned_title_ = label({}, "small");
  QBoxLayout* answers_;
  std::vector<Row> rows_;
  bool follows_end_ = false;
  bool is_at_end_ = true;
};

// "Tuned, at step 50"
QString tuned_title(std::int64_t step);

}  // namespace halftune
