#pragma once

#include <QUndoCommand>
#include <QUndoStack>

#include "ui/common/background.h"
#include "ui/state/notices.h"

namespace halftune {

// What settings and captions share: one undo history, and one thread that saves in the order of the edits.
class Edits {
 public:
  // Applies the edit.
  void push(const QString& description, std::function<void()> apply, std::function<void()> revert) {
    undo.push(new Step(description, std::move(apply), std::move(revert)));
  }

  QUndoStack undo;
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
