#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/choices.h"
#include "text/chat_messages.h"
#include "text/chat_templates.h"
#include "text/tokenizer.h"

namespace halftune {

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;
  bool operator==(const ByteRange&) const = default;
};

struct ChatPassage {
  std::string text;                      // with every special token that it needs
  std::vector<ByteRange> replies;        // that train here, each with the token that ends its turn
  std::vector<ByteRange> other_replies;  // that train in another passage, or not at all
};

struct RenderedChat {
  // One, unless a reply would lose something in it, as when a template cuts the reasoning out of earlier
  // replies. Such a reply ends a passage of its own. None if no reply trains.
  std::vector<ChatPassage> passages;
  bool drops_reasoning = false;
  bool drops_text_beside_calls = false;
  std::optional<bool> thinking;  // the enable_thinking with which it was written, if the template heeded any
};

// How a model wants a conversation written. Copies are cheap, and threads may share one.
class ChatFormat {
 public:
  // The chosen template, or else the model's own. Unset if the model has none and none is chosen. Throws
  // InputError, which asks for a choice, if the model's cannot be run. `stop_ids` end the model's texts, as
  // does the tokenizer's end-of-text token.
  static std::optional<ChatFormat> of_model(const fs::path& folder, const Tokenizer& tokenizer,
                                            std::optional<ChatTemplate> choice,
                                            const std::set<std::int64_t>& stop_ids = {});

  static ChatFormat of_template(const ModelTemplate& stored, const Tokenizer& tokenizer,
                                std::set<std::int64_t> stop_ids = {});

  // Both throw InputError, with no path in it, for a conversation that the template cannot express. A system
  // message that it would drop or refuse joins the next question.
  RenderedChat render(Conversation chat) const;
  // Up to where the model's reply begins.
  std::string prompt(Conversation chat) const;

  // Ends each reply, such as <|im_end|>.
  const std::string& end_of_turn() const;

  // Whether the replies of `render` end in a token at which the model's files say to stop.
  bool teaches_stopping() const;

  // The built-in template that opens a reply alike, for reports.
  std::optional<ChatTemplate> resembles() const;

  // In Jinja, as a model's files hold it.
  const std::string& source() const;

  // Whether its source has that word, as it has each key that it reads.
  bool mentions(std::string_view word) const;

  // Whether enable_thinking changes its prompts.
  bool has_thinking_switch() const;

  // Whether a reply that trains has any reasoning.
  bool has_reasoning(const Conversation& chat) const;

  // The enable_thinking of conversations that give none. False also leaves their reasoning out. If unset, a
  // prompt has the template's default, and `render` follows has_reasoning.
  std::optional<bool> thinking;

  // What strftime_now tells, as in 2027-01-31. If empty, the template has no clock.
  std::string day = local_day();

 private:
  struct Programs;
  std::shared_ptr<const Programs> programs_;
};

// The remedy when no template can be used.
std::string choose_a_template();

}  // namespace halftune
