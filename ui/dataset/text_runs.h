#pragma once

#include <QString>
#include <QTextCharFormat>

#include "run/engine.h"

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

}  // namespace halftune
