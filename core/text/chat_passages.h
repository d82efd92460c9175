#pragma once

#include "text/chat_format.h"
#include "text/chat_trace.h"

namespace halftune {

// Finds the replies in what a template writes. Throws as ChatProgram::run does, and DroppedPart.
RenderedChat find_passages(const ChatProgram& program, const ChatTracer& tracer);

// The template leaves out something without which a reply would teach the wrong thing.
struct DroppedPart : InputError {
  using InputError::InputError;
};

}  // namespace halftune
