#pragma once

#include <optional>
#include <set>

#include "text/chat_messages.h"
#include "text/chat_reasoning.h"
#include "text/chat_templates.h"
#include "text/jinja/program.h"
#include "text/tokenizer.h"

namespace halftune {

// Around the results that a reply holds under "tool_responses". The model writes only the first mark.
inline constexpr std::string_view results_start = "<|tool_response>";
inline constexpr std::string_view results_end = "<tool_response|>";

// One chat template, parsed, with what it showed of itself on a few test conversations.
class ChatProgram {
 public:
  // Throws InputError, which goes on from "the chat template".
  ChatProgram(const ModelTemplate& stored, bool for_tools, const Tokenizer& tokenizer,
              const std::set<std::int64_t>& stop_ids);

  // Of the first `count` messages. An empty `day` is no clock. Throws jinja::Raised or InputError.
  std::string run(const Conversation& chat, std::size_t count, bool as_prompt, const std::string& day) const;

  // With reasoning and the arguments of calls in the form that this template understands.
  ChatMessage suited(ChatMessage message) const;

  // Whether it writes the results of that reply's calls inside the reply, between those marks.
  bool writes_results_in(const ChatMessage& reply) const;

  std::string reply_header;    // what asking for a reply adds to a text
  std::string end_of_turn;     // of the last reply
  std::string end_of_earlier;  // of the replies before it
  std::string end_of_call;     // of a reply that calls tools
  bool ends_at_stop = true;    // whether the model's files name end_of_turn as the end of a text
  std::string unlearned_end;   // if not empty, the token to train in place of end_of_turn
  std::optional<ChatTemplate> resembles;

  ReasoningMarks reasoning = think_marks;
  bool spells_reasoning = false;  // whether its source has those marks
  std::string unwritten_opening;  // an empty block of reasoning that ends a prompt, and that no reply has
  // What enable_thinking does to a prompt. If it is optional, one that leaves it out lets the model choose.
  enum class Thinking { no_switch, optional, decided } thinking = Thinking::no_switch;

 private:
  std::string run_probe(std::vector<ChatMessage> messages, bool as_prompt,
                        jinja::Entries variables = {}) const;
  // Empty if the template fails.
  std::string try_probe(std::vector<ChatMessage> messages) const;
  // Returns whether the template itself ends the last reply.
  bool probe_replies(const Tokenizer& tokenizer, const std::set<std::int64_t>& stop_ids);
  void probe_calls(const Tokenizer& tokenizer, const std::set<std::int64_t>& stop_ids, bool ends_last_reply);
  void probe_reasoning();
  void probe_thinking();

  jinja::Block program_;
  jinja::Entries special_tokens_;
  jinja::List probe_tools_;
  jinja::Value no_content_;  // what a reply has that only calls tools; undefined: no such key
  bool may_lack_content_ = false;
  enum class Arguments { object, text, either } arguments_ = Arguments::object;
  enum class ReasoningPlace { none, field, content_part } reasoning_place_ = ReasoningPlace::none;
  bool needs_reasoning_apart_ = false;
  bool spells_results_ = false;
};

}  // namespace halftune
