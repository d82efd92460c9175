#pragma once

#include <cstdint>

#include "base/files.h"

namespace halftune {

// Shows other threads and processes that something is alive, by locking one byte of a file beside the
// database. The kernel drops the lock with its holder, so a reused process id or a reboot cannot mislead.
class LivenessLock {
 public:
  static constexpr std::int64_t queue_runner = 0;
  static constexpr std::int64_t queue_child = 1;

  // A slot that nothing else has used or will use.
  static std::int64_t unique_slot();

  // Holds nothing yet. Throws RunError.
  explicit LivenessLock(const fs::path& database);
  ~LivenessLock();
  LivenessLock(const LivenessLock&) = delete;
  LivenessLock& operator=(const LivenessLock&) = delete;

  // False if another LivenessLock holds the slot. Throws RunError.
  bool take(std::int64_t slot);
  void release(std::int64_t slot) const;

  // Closed on exec. A child that is made to keep it shares the slots.
  int descriptor() const { return descriptor_; }

  static bool is_taken(const fs::path& database, std::int64_t slot);

 private:
  fs::path file_;
  int descriptor_;
};

}  // namespace halftune
