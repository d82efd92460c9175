#pragma once

#include "base/files.h"

namespace halftune {

// Reading a page that a mapped file no longer has raises SIGBUS. While this lives, such a page of that
// mapping becomes zeros instead, and the fault is noted.
class FaultShield {
 public:
  explicit FaultShield(Bytes mapping);
  ~FaultShield();
  FaultShield(const FaultShield&) = delete;
  FaultShield& operator=(const FaultShield&) = delete;

  bool faulted() const;

  struct Slot;

 private:
  Slot* slot_ = nullptr;  // null if too many mappings are shielded already
};

}  // namespace halftune
