#pragma once

#include "text/chat_format.h"

namespace halftune {

struct GoTemplateOptions {
  std::string added_token;     // that Ollama puts before every prompt by itself; may be empty
  std::string default_system;  // for a conversation that has none; empty: the format's own, if any
};

// The format in Go's template language, as Ollama runs it, found by writing a few conversations in it. Unset
// if it does more than put fixed texts between messages. It knows no tools, and is all ASCII.
std::optional<std::string> go_template(const ChatFormat& format, const GoTemplateOptions& options);

}  // namespace halftune
