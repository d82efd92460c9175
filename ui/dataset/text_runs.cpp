#include <algorithm>

#include "base/utf8.h"
#include "ui/common/text.h"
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

std::vector<Bubble> bubbles_of(const CheckedText& example, std::size_t most_bytes) {
  std::vector<Bubble> bubbles;
  const auto add = [&](const CheckedText& side, bool is_rejected) {
    for (const CheckedMessage& message : side.messages) {
      Bubble& bubble = bubbles.emplace_back();
      bubble.is_question = message.role == "user";
      bubble.is_rejected = is_rejected;
      bubble.runs = text_runs(side, message.begin, std::min(message.end, message.begin + most_bytes));
      bubble.title = capitalised(to_qt(message.role));
      if (bubble.trains())
        bubble.title += is_rejected        ? " · rejected"
                        : example.rejected ? " · chosen"
                        : example.held_out ? " · measured"
                                           : " · trained on";
    }
  };
  add(example, false);
  if (example.rejected) {
    CheckedText rejected{.text = *example.rejected, .messages = example.rejected_messages};
    for (const CheckedMessage& message : rejected.messages) {
      if (message.role != "user" && message.role != "tool")
        rejected.trained.emplace_back(message.begin, message.end);
    }
    add(rejected, true);
  }
  return bubbles;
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
