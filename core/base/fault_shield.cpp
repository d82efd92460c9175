#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>

#include "base/mapped_file.h"

namespace halftune {

// The handler can take no lock.
struct FaultShield::Slot {
  std::atomic<const std::byte*> start = nullptr;  // null: free
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> faulted = false;
};

namespace {

std::array<FaultShield::Slot, 256> shield_slots;
struct sigaction earlier_bus_action;
std::uintptr_t shield_page_size = 0;

void on_bus_error(int /*number*/, siginfo_t* info, void* /*context*/) {
  const auto address = reinterpret_cast<std::uintptr_t>(info->si_addr);
  for (FaultShield::Slot& slot : shield_slots) {
    const auto start = reinterpret_cast<std::uintptr_t>(slot.start.load());
    if (info->si_code != BUS_ADRERR || start == 0 || address - start >= slot.size) continue;
    slot.faulted = true;
    const std::uintptr_t into_page = address % shield_page_size;
    void* page = static_cast<std::byte*>(info->si_addr) - into_page;
    const std::size_t rest = start + slot.size - address + into_page;
    if (::mmap(page, rest, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) return;
  }
  ::sigaction(SIGBUS, &earlier_bus_action, nullptr);
  ::raise(SIGBUS);
}

void catch_bus_errors() {
  shield_page_size = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, &earlier_bus_action);
}

}  // namespace

FaultShield::FaultShield(Bytes mapping) {
  static std::once_flag installed;
  std::call_once(installed, catch_bus_errors);
  if (mapping.empty()) return;
  for (Slot& slot : shield_slots) {
    const std::byte* none = nullptr;
    if (!slot.start.compare_exchange_strong(none, mapping.data())) continue;
    slot.faulted = false;
    slot.size = mapping.size();
    slot_ = &slot;
    return;
  }
}

FaultShield::~FaultShield() {
  if (slot_ == nullptr) return;
  slot_->size = 0;
  slot_->start = nullptr;
}

bool FaultShield::faulted() const { return slot_ != nullptr && slot_->faulted; }

}  // namespace halftune
