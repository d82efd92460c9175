#include <algorithm>

#include "ui/common/theme.h"
#include "ui/dataset/example_views.h"

namespace halftune {
namespace {

std::size_t start_of_letter(const std::string& text, std::size_t byte) {
  if (byte >= text.size()) return text.size();
  while (byte > 0 && (static_cast<unsigned char>(text[byte]) & 0xC0U) == 0x80U) --byte;
  return byte;
}

}  // namespace

std::vector<TextRun> text_runs(const CheckedText& example, std::size_t first, std::size_t end) {
  std::vector<TextRun> runs;
  std::size_t done = start_of_letter(example.text, first);
  const auto add_until = [&](std::size_t byte, bool trained) {
    const std::size_t until = start_of_letter(example.text, std::min(byte, end));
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

}  // namespace halftune
