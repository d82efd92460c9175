#pragma once

#include <optional>
#include <string>
#include <string_view>

// The ways in which a reply's text sets its reasoning apart.
namespace halftune {

struct ReasoningMarks {
  std::string_view start;
  std::string_view end;
  std::string_view padding;  // inside both
  std::string_view spacing;  // before the answer

  bool operator==(const ReasoningMarks&) const = default;
};

inline constexpr ReasoningMarks think_marks = {"<think>", "</think>", "\n", "\n\n"};

// Those that a template's source spells out.
std::optional<ReasoningMarks> reasoning_marks_in(std::string_view source);

// Where the text last starts a block, in any marks, or npos.
std::size_t last_reasoning_start(std::string_view text);

// The end of a prompt that has only just started a block. Otherwise empty.
std::string_view reasoning_opened_by(std::string_view prompt);

struct InlineReasoning {
  ReasoningMarks marks;
  std::string thought;
  std::string answer;
};

// The block that a reply starts with, in any marks. In the model's `own`, it may lack the start, which a
// prompt has then written.
std::optional<InlineReasoning> leading_reasoning(std::string_view content, const ReasoningMarks& own);

}  // namespace halftune
