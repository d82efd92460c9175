#pragma once

#include "parts/generation.h"
#include "run/chat.h"
#include "tasks/text/text_model.h"

namespace halftune {

// What a model is given to go on with.
struct WriterPrompt {
  // With no format, the question's message alone. Throws InputError.
  WriterPrompt(const TextModel& model, const std::optional<ChatFormat>& format,
               std::span<const ChatTurn> history, const ChatQuestion& question);

  std::int64_t length() const { return std::ssize(tokens.ids); }

  PromptTokens tokens;
  bool is_chat = false;
  std::string end_of_turn;
  std::string opened_reasoning;  // what the template has already written of the reply
};

// Writes what follows prompts, and keeps its cache from one to the next.
class ReplyWriter {
 public:
  ReplyWriter(const TextModel& model, const LanguageModel& loaded, const Pass& pass)
      : model_(model), generator_(loaded, pass) {}

  // The reply is filled in as it is written, so it holds what the listener got even if this throws.
  void write(const WriterPrompt& prompt, const PreviewSettings& settings, const ReplyListener& listener,
             ChatReply& reply);

  const KeyValueCache& cache() const { return generator_.cache(); }

 private:
  const TextModel& model_;
  Generator generator_;
};

// Reports progress, and throws Interrupted once a stop is asked for.
ReplyListener progress_listener(Channel& channel, std::int64_t max_tokens);

}  // namespace halftune
