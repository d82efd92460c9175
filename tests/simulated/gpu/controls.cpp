#include "core/device/cuda/controls.h"

#include "tests/simulated/gpu/ledger.h"

double halftune_exchange_memory_share(c10::DeviceIndex /*gpu*/, double share) {
  return simulated::Ledger::get().exchange_share(share);
}

void halftune_warn_of_waits(bool warn) { simulated::Ledger::get().warn_of_waits(warn); }
