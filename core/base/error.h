#pragma once

#include <stdexcept>

#include "base/strings.h"

namespace halftune {

// A fault in the user's files or settings: exit status 2. Names the file or key, the cause and the remedy.
class InputError : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit InputError(const std::string& first, const Parts&... rest)
      : std::runtime_error(concat(first, rest...)) {}
};

// Any other failure that has a message fit for the user: exit status 1.
class RunError : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit RunError(const std::string& first, const Parts&... rest)
      : std::runtime_error(concat(first, rest...)) {}
};

// Thrown out of long work other than a step once a stop is asked for.
struct Interrupted : std::exception {};

}  // namespace halftune
