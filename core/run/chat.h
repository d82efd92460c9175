#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/strings.h"
#include "project/settings.h"

// A conversation with a language model that stays loaded.
namespace halftune {

struct ChatTurn {
  std::string message;
  std::string reply;
  bool operator==(const ChatTurn&) const = default;
};
using ChatHistory = std::vector<ChatTurn>;

struct ChatQuestion {
  std::string message;
  std::string system;        // empty: the template's own, if it has one
  PreviewSettings settings;  // of which those for text apply
  double strength = 1;       // of the adapter
};

enum class ReplyEnd { finished, max_tokens, context, memory, stopped };
constexpr auto spellings(ReplyEnd) {
  return spelled("finished", "max_tokens", "context", "memory", "stopped");
}

struct ChatReply {
  std::string text;
  ReplyEnd end = ReplyEnd::finished;
  bool is_continuation = false;  // of the message as a plain text, which no later one remembers
  std::int64_t prompt_tokens = 0;
  std::int64_t read_tokens = 0;  // of those: the cache held the others
  std::int64_t written_tokens = 0;
  double reading_seconds = 0;  // up to the first token
  double writing_seconds = 0;

  // A sentence, or nothing if the model or the user ended it.
  std::string why_cut_short() const {
    if (end == ReplyEnd::max_tokens)
      return concat("The reply was cut off after ", written_tokens, " tokens.");
    if (end == ReplyEnd::context) return "The reply was cut off, since the context is full.";
    return end == ReplyEnd::memory ? "The reply was cut off, since memory ran out." : "";
  }
};

// Gets the reply's next whole characters, if there are any, and the count of its tokens so far. It is also
// called while the prompt is read. Returns whether to go on.
using ReplyListener = std::function<bool(std::string_view text, std::int64_t tokens)>;

class Chat {
 public:
  virtual ~Chat() = default;

  // What a new chat would reply to the history and the question. The turn joins the history, unless it was
  // stopped before any text. Where the context or the memory is full, the oldest turns leave it, with a
  // warning. Throws InputError or RunError, after which the history is as it was, and the chat may go on.
  virtual ChatReply reply(ChatHistory& history, const ChatQuestion& question,
                          const ReplyListener& listener) = 0;
};

}  // namespace halftune
