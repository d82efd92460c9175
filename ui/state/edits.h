#pragma once

#include <QUndoCommand>
#include <QUndoGroup>
#include <QUndoStack>

#include "ui/common/background.h"
#include "ui/state/notices.h"

namespace halftune {

// What settings and captions share: their undo histories, and one thread that saves in the order of the
// edits.
class Edits {
 public:
  Edits() {
    for (QUndoStack* history : {&of_dataset, &of_settings}) in_view.addStack(history);
  }

  // Applies the edit.
  static void push(QUndoStack& history, const QString& description, std::function<void()> apply,
                   std::function<void()> revert) {
    history.push(new Step(description, std::move(apply), std::move(revert)));
  }

  // A history for each page, so that Undo never reaches what is out of sight.
  QUndoStack of_dataset;
  QUndoStack of_settings;
  QUndoGroup in_view;
  Background writer;

 private:
  class Step final : public QUndoCommand {
   public:
    Step(const QString& description, std::function<void()> apply, std::function<void()> revert)
        : QUndoCommand(description), apply_(std::move(apply)), revert_(std::move(revert)) {}

    void redo() override { apply_(); }
    void undo() override { revert_(); }

   private:
    std::function<void()> apply_;
    std::function<void()> revert_;
  };
};

}  // namespace halftune
