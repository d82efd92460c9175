#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/choices.h"
#include "text/chat_templates.h"
#include "text/tokenizer.h"

namespace halftune {

struct ChatMessage {
  std::string role;  // system, user or assistant
  std::string content;
};

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;
  bool operator==(const ByteRange&) const = default;
};

struct RenderedChat {
  std::string text;                // with every special token that it needs
  std::vector<ByteRange> replies;  // each with the marker that ends its turn
};

// How a model wants a conversation written. Copies are cheap, and threads may share one.
class ChatFormat {
 public:
  // The chosen template, or else the model's own. Unset if the model has none and none is chosen. Throws
  // InputError, which asks for a choice, if the model's is of no known kind.
  static std::optional<ChatFormat> of_model(const fs::path& folder, const Tokenizer& tokenizer,
                                            std::optional<ChatTemplate> choice);

  static ChatFormat of_template(const ModelTemplate& stored, const Tokenizer& tokenizer);

  ChatTemplate kind() const;

  // Throws InputError, with no path in it, for a conversation that the template cannot express.
  RenderedChat render(const std::vector<ChatMessage>& messages) const;

  // Up to where the model's reply begins.
  std::string prompt(const std::vector<ChatMessage>& messages) const;

  // Ends each reply, such as <|im_end|>.
  const std::string& end_of_turn() const;

  // In Jinja, as a model's files hold it.
  const std::string& source() const;

 private:
  struct Rules;
  std::shared_ptr<const Rules> rules_;
};

// The remedy when no template can be used.
std::string choose_a_template();

}  // namespace halftune
