#include "text/chat_reasoning.h"

#include <array>

#include "base/strings.h"

namespace halftune {
namespace {

constexpr std::array known_marks = {think_marks, ReasoningMarks{"<|channel>thought", "<channel|>", "\n", ""},
                                    ReasoningMarks{"[THINK]", "[/THINK]", "", ""}};

}  // namespace

std::optional<ReasoningMarks> reasoning_marks_in(std::string_view source) {
  for (const ReasoningMarks& marks : known_marks) {
    if (source.find(marks.end) != std::string_view::npos) return marks;
  }
  return std::nullopt;
}

std::size_t last_reasoning_start(std::string_view text) {
  for (const ReasoningMarks& marks : known_marks) {
    if (const std::size_t start = text.rfind(marks.start); start != std::string_view::npos) return start;
  }
  return std::string_view::npos;
}

std::string_view reasoning_opened_by(std::string_view prompt) {
  for (const ReasoningMarks& marks : known_marks) {
    if (trim(prompt).ends_with(marks.start)) return prompt.substr(prompt.rfind(marks.start));
  }
  return {};
}

std::optional<InlineReasoning> leading_reasoning(std::string_view content, const ReasoningMarks& own) {
  content = trim(content);
  for (const ReasoningMarks& marks : known_marks) {
    const std::size_t end = content.find(marks.end);
    const std::size_t start = content.substr(0, end).find(marks.start);
    if (end == std::string_view::npos || (start != 0 && (start != std::string_view::npos || marks != own)))
      continue;
    const std::string_view thought = content.substr(0, end).substr(start == 0 ? marks.start.size() : 0);
    return InlineReasoning{marks, std::string(trim(thought)),
                           std::string(trim(content.substr(end + marks.end.size())))};
  }
  return std::nullopt;
}

}  // namespace halftune
