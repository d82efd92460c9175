#pragma once

#include <string>

#include "base/strings.h"
#include "project/settings.h"

namespace halftune {

// The word that stands for the project's embedding.
inline std::string embedding_token(const Settings& settings) {
  if (!settings.embedding.token.empty()) return settings.embedding.token;
  const std::string_view trigger = settings.datasets.empty() ? "" : trim(settings.datasets.front().trigger);
  const std::string_view first = trigger.substr(0, trigger.find_first_of(" ,"));
  return std::string(first.empty() ? trim(settings.output.name) : first);
}

}  // namespace halftune
