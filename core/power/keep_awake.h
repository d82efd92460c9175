#pragma once

#include <functional>
#include <memory>

namespace halftune {

// Holds off suspend for as long as it lives, through logind and through the desktop session. It asks on
// threads of its own, so it never waits, and a machine without these services is no error.
class KeepAwake {
 public:
  // `refused` is called on one of those threads if no service agrees, but never after the destructor.
  explicit KeepAwake(std::function<void()> refused = {});
  ~KeepAwake();
  KeepAwake(const KeepAwake&) = delete;
  KeepAwake& operator=(const KeepAwake&) = delete;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace halftune
