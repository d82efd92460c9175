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

  // `title` heads the tuned answers. Selected text survives if they are the same as before.
  void show_answers(const std::vector<PreviewEvent>& previews, const QString& title);

 private:
  QLabel* tuned_title_ = label({}, "small");
  QBoxLayout* answers_;
  std::optional<QStringList> shown_;
};

// "Tuned, at step 50"
QString tuned_title(std::int64_t step);

}  // namespace halftune
