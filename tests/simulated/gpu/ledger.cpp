#include "tests/simulated/gpu/ledger.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "tests/simulated/gpu/graphs.h"

namespace simulated {
namespace {

constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();

std::int64_t number_in(const char* variable, std::int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoll(text) : otherwise;
}

// As CUDA's caching allocator rounds.
std::int64_t block_size(std::int64_t bytes) { return (bytes + 511) / 512 * 512; }

}  // namespace

Ledger& Ledger::get() {
  // Tensors may outlive every static object.
  static auto* ledger = new Ledger;
  return *ledger;
}

Ledger::Ledger()
    : capacity_(number_in("SIMULATED_GPU_CAPACITY", std::int64_t{8} << 30)),
      taken_by_others_(number_in("SIMULATED_GPU_TAKEN", 0)),
      cap_(number_in("SIMULATED_GPU_CAP", unlimited)),
      cap_after_(number_in("SIMULATED_GPU_CAP_AFTER", 0)),
      cap_until_(number_in("SIMULATED_GPU_CAP_UNTIL", unlimited)),
      spills_(number_in("SIMULATED_GPU_SPILLS", 0) != 0) {
  std::string command;
  std::getline(std::ifstream("/proc/self/cmdline"), command);
  const bool is_a_helper = command.find("--try-kernels") != std::string::npos;
  if (const char* path = std::getenv("SIMULATED_GPU_REPORT"); path != nullptr && !is_a_helper)
    report_.open(path, std::ios::app);
  const auto report_the_rest = [] {
    const std::scoped_lock lock(get().mutex_);
    get().report("null");
  };
  // A command skips LibTorch's teardown, and a test program does not.
  std::at_quick_exit(report_the_rest);
  std::atexit(report_the_rest);
}

std::int64_t Ledger::limit() const {
  return std::min({spills_ ? unlimited : capacity_ - taken_by_others_,
                   static_cast<std::int64_t>(share_ * static_cast<double>(capacity_)),
                   updates_ >= cap_after_ && updates_ < cap_until_ ? cap_ : unlimited});
}

void Ledger::take(std::int64_t bytes, PoolAccount* pool) {
  const std::scoped_lock lock(mutex_);
  auto& live = stats_.allocated_bytes[0];
  auto& reserved = stats_.reserved_bytes[0];
  const std::int64_t reused = pool == nullptr ? 0 : std::min(pool->idle, block_size(bytes));
  const std::int64_t wanted = live.current + idle_ + block_size(bytes) - reused;
  if (wanted > limit()) {
    ++refusals_;
    ++stats_.num_ooms;
    TORCH_CHECK_WITH(OutOfMemoryError, false, "The simulated GPU is out of memory. Tried to allocate ", bytes,
                     " bytes, with ", live.current, " of ", limit(), " in use.");
  }
  live.increase(block_size(bytes));
  if (pool != nullptr) pool->idle -= reused;
  idle_ -= reused;
  if (wanted > reserved.current) reserved.increase(wanted - reserved.current);
  peak_ = std::max(peak_, wanted);
}

void Ledger::give_back(std::int64_t bytes, PoolAccount* pool) {
  const std::scoped_lock lock(mutex_);
  stats_.allocated_bytes[0].decrease(block_size(bytes));
  if (pool == nullptr || !pool->open) return;
  pool->idle += block_size(bytes);
  idle_ += block_size(bytes);
}

void Ledger::close(PoolAccount& pool) {
  const std::scoped_lock lock(mutex_);
  idle_ -= pool.idle;
  pool = {.open = false};
}

void Ledger::empty_cache() {
  const std::scoped_lock lock(mutex_);
  const std::int64_t spare = stats_.reserved_bytes[0].current - stats_.allocated_bytes[0].current - idle_;
  stats_.reserved_bytes[0].decrease(spare);
  if (spare > 0) waits_.emplace_back("emptying the cache");
}

void Ledger::reset_peaks() {
  const std::scoped_lock lock(mutex_);
  stats_.allocated_bytes[0].reset_peak();
  stats_.reserved_bytes[0].reset_peak();
}

c10::CachingDeviceAllocator::DeviceStats Ledger::stats() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(step_is_ending_, false)) report(std::to_string(++steps_));
  return stats_;
}

std::pair<std::size_t, std::size_t> Ledger::free_and_total() {
  const std::scoped_lock lock(mutex_);
  return {capacity_ - taken_by_others_ - stats_.reserved_bytes[0].current, capacity_};
}

void Ledger::note_launches(std::int64_t count) {
  const std::scoped_lock lock(mutex_);
  if (!is_on_trial) launches_ += count;
}

void Ledger::note_replay(std::int64_t launches) {
  const std::scoped_lock lock(mutex_);
  launches_ += launches;
  ++replays_;
  latest_replay_ = mark();
}

// With a graph queued behind the event, the GPU does not run dry.
void Ledger::wait_for(std::int64_t position) {
  if (position > latest_replay_) return note_wait("an event");
  reached_ = std::max(reached_.load(), position);
}

void Ledger::note_wait(const std::string& cause) {
  TORCH_CHECK(Capture::current() == nullptr, "CUDA error: operation not permitted when stream is capturing (",
              cause, ")");
  const std::scoped_lock lock(mutex_);
  reached_ = position_.load();
  if (!is_on_trial) waits_.push_back(cause);
  if (warns_of_waits_) {
    TORCH_WARN("called a synchronizing CUDA operation");
  }
}

double Ledger::exchange_share(double share) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(share_, share);
}

void Ledger::warn_of_waits(bool warn) {
  const std::scoped_lock lock(mutex_);
  warns_of_waits_ = warn;
}

void Ledger::note_metrics() {
  const std::scoped_lock lock(mutex_);
  step_is_ending_ = true;
}

void Ledger::report(const std::string& step) {
  const std::int64_t live = stats_.allocated_bytes[0].current;
  report_ << R"({"step":)" << step << R"(,"live":)" << live << R"(,"peak":)"
          << std::exchange(peak_, live + idle_) << R"(,"refusals":)" << std::exchange(refusals_, 0)
          << R"(,"launches":)" << std::exchange(launches_, 0) << R"(,"replays":)"
          << std::exchange(replays_, 0) << R"(,"waits":[)";
  for (const char* comma = ""; const std::string& cause : std::exchange(waits_, {})) {
    report_ << std::exchange(comma, ",") << '"' << cause << '"';
  }
  report_ << "]}\n" << std::flush;
}

}  // namespace simulated
