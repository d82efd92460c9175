#pragma once

#include "project/settings.h"

namespace halftune {

struct IdleKey {
  const char* key = "";
  std::size_t dataset = 0;
  const char* need = "";  // as in "it has no effect without ..."
};

// The keys that do nothing, set or not, until another has a certain value.
std::vector<IdleKey> idle_keys(const Settings& settings, Medium medium);

}  // namespace halftune
