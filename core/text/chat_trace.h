#pragma once

#include <optional>

#include "text/chat_format.h"
#include "text/chat_program.h"

// A template may trim, move, escape or drop what a conversation says, and a message may spell out the
// template's own marks. So each part is followed by a number of its own through a twin of the conversation.
namespace halftune {

struct ChatPart {
  enum class Kind { declaration, reasoning, content, call };
  Kind kind = Kind::content;
  std::size_t message = 0;  // 0 for a declaration
  std::size_t length = 0;   // of its text up to the number
};

struct TracedText {
  // For a part that is written, though the twin does not show where.
  static constexpr std::size_t somewhere = std::string::npos;

  std::string text;
  std::vector<std::optional<std::size_t>> ends;  // for each part; unset if the template leaves it out

  bool places(std::size_t part) const { return ends[part] && *ends[part] != somewhere; }
};

// The program must outlive it. Its renderings throw as ChatProgram::run does.
class ChatTracer {
 public:
  ChatTracer(const ChatProgram& program, Conversation chat, std::string day);

  const Conversation& chat() const { return chat_; }
  const std::vector<ChatPart>& parts() const { return parts_; }  // in the conversation's order

  // Of the first `count` messages.
  TracedText trace(std::size_t count, bool as_prompt) const;

 private:
  void add_number(std::string& text, std::size_t at, ChatPart::Kind kind, std::size_t message);
  void number_names(jinja::List& tools, ChatPart::Kind kind, std::size_t message);
  void number_message(std::size_t index);

  const ChatProgram& program_;
  Conversation chat_;
  Conversation twin_;
  std::string day_;
  std::vector<ChatPart> parts_;
};

// Finds the replies in what a template writes. Throws as ChatProgram::run does, and DroppedPart.
RenderedChat find_passages(const ChatProgram& program, const ChatTracer& tracer);

// The template leaves out something without which a reply would teach the wrong thing.
struct DroppedPart : InputError {
  using InputError::InputError;
};

}  // namespace halftune
