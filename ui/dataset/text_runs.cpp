#include <algorithm>

#include "base/utf8.h"
#include "ui/common/theme.h"
#include "ui/dataset/example_views.h"

namespace halftune {

std::vector<TextRun> text_runs(const CheckedText& example, std::size_t first, std::size_t end) {
  std::vector<TextRun> runs;
  std::size_t done = character_start(example.text, first);
  const auto add_until = [&](std::size_t byte, bool trained) {
    const std::size_t until = character_start(example.text, std::min(byte, end));
    if (until <= done) return;
    runs.push_back({QString::fromStdString(example.text.substr(done, until - done)), trained});
    done = until;
  };
  for (const auto& [from, to] : example.trained) {
    add_until(from, false);
    add_until(to, true);
  }
  add_until(end, false);
  return runs;
}

QTextCharFormat trained_format() {
  QTextCharFormat format;
  format.setForeground(colours().text);
  format.setBackground(colours().trained);
  return format;
}

QTextCharFormat rejected_format() {
  QColor tint = colours().error;
  tint.setAlphaF(0.25F);
  QTextCharFormat format = trained_format();
  format.setBackground(tint);
  return format;
}

}  // namespace halftune
