#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <atomic>
#include <cstdint>
#include <fstream>
#include <mutex>
#include <string>
#include <vector>

namespace simulated {

// What the GPU holds and how often the host has waited for it. tests/support/simulated_gpu.py describes the
// variables that it reads and the report that it writes.
class Ledger {
 public:
  static Ledger& get();

  // Throws c10::OutOfMemoryError at the cap.
  void take(std::int64_t bytes);
  void give_back(std::int64_t bytes);
  void empty_cache();
  void reset_peaks();
  c10::CachingDeviceAllocator::DeviceStats stats();
  std::pair<std::size_t, std::size_t> free_and_total();

  void note_wait(const std::string& cause);
  std::int64_t wait_count() const { return wait_count_; }

  // As on a real GPU: see device/cuda/controls.h.
  double exchange_share(double share);
  void warn_of_waits(bool warn);

  // A step unscales its gradients once, and ends when it next asks for the stats.
  void note_unscaling();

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
  std::atomic<std::int64_t> wait_count_ = 0;
  bool step_is_ending_ = false;
  // Since the last line of the report.
  std::int64_t peak_ = 0;
  std::int64_t refusals_ = 0;
  std::vector<std::string> waits_;
};

}  // namespace simulated
