#pragma once

#include "tasks/text/text_model.h"

namespace halftune {

// The format in which a prompt is asked as a question. Unset if the model is to go on with it instead.
// Throws InputError if a question is demanded of a model with no template.
std::optional<ChatFormat> prompt_format(const TextModel& model, Switch chat, bool chat_by_default);

// From a prompt to the text that a model writes after it.
struct Writer {
  const TextModel& model;
  const LanguageModel& loaded;
  const std::optional<ChatFormat>& format;
  PreviewSettings settings;
  std::string system;  // empty: the template's own, if it has one

  // Throws InputError, RunError or Interrupted.
  std::string write(const std::string& prompt, const Pass& pass, Channel& channel) const;
};

}  // namespace halftune
