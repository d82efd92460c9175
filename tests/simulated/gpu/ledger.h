#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <atomic>
#include <cstdint>
#include <fstream>
#include <mutex>
#include <string>
#include <vector>

namespace simulated {

// Of the memory that graphs share.
struct PoolAccount {
  std::int64_t idle = 0;  // which no tensor holds, and yet no eager work can have
  bool open = true;
};

// What the GPU holds and how often the host has waited for it. tests/support/simulated_gpu.py describes the
// variables that it reads and the report that it writes.
class Ledger {
 public:
  static Ledger& get();

  // Throws c10::OutOfMemoryError at the cap.
  void take(std::int64_t bytes, PoolAccount* pool);
  void give_back(std::int64_t bytes, PoolAccount* pool);
  void close(PoolAccount& pool);
  void empty_cache();
  void reset_peaks();
  c10::CachingDeviceAllocator::DeviceStats stats();
  std::pair<std::size_t, std::size_t> free_and_total();

  void note_launches(std::int64_t count);
  void note_replay(std::int64_t launches);
  // For all that is queued, which leaves the GPU idle. Throws during a capture.
  void note_wait(const std::string& cause);

  // A new position in the queue, as of an event. As on a GPU that the host is far ahead of, it is reached
  // only when the host waits.
  std::int64_t mark() { return ++position_; }
  bool has_reached(std::int64_t position) const { return reached_ >= position; }
  void wait_for(std::int64_t position);

  // As on a real GPU: see device/cuda/controls.h.
  double exchange_share(double share);
  void warn_of_waits(bool warn);

  // The kernels' trials are computed even in a dry run. The tiny models' memory is measured without them.
  std::atomic<bool> is_on_trial = false;

  // A step reads its metrics once, and ends when it next asks for the stats.
  void note_metrics();
  // Like a graph, a whole step behind an event keeps the GPU busy.
  void begin_update() { latest_replay_ = mark(); }
  // A cap counts steps as they are queued, which may be one ahead of that.
  void note_update() { ++updates_; }

 private:
  Ledger();
  std::int64_t limit() const;
  void report(const std::string& step);

  const std::int64_t capacity_;
  const std::int64_t taken_by_others_;
  const std::int64_t cap_;
  const std::int64_t cap_after_;
  const std::int64_t cap_until_;
  bool spills_;  // into the host, as under WSL2
  std::mutex mutex_;
  std::ofstream report_;
  c10::CachingDeviceAllocator::DeviceStats stats_;
  double share_ = 1;
  bool warns_of_waits_ = false;
  std::int64_t steps_ = 0;
  std::atomic<std::int64_t> updates_ = 0;
  std::int64_t idle_ = 0;  // in all pools
  std::atomic<std::int64_t> position_ = 0;
  std::atomic<std::int64_t> reached_ = 0;
  std::int64_t latest_replay_ = 0;  // the position of that, or of an update
  bool step_is_ending_ = false;
  // Since the last line of the report.
  std::int64_t peak_ = 0;
  std::int64_t refusals_ = 0;
  std::int64_t launches_ = 0;
  std::int64_t replays_ = 0;
  std::vector<std::string> waits_;
};

}  // namespace simulated
