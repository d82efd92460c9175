#include <cstdlib>
#include <iostream>

#include "tests/import/import_promises.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string fault = halftune::fault_of_importing({data, size});
  if (fault.empty()) return 0;
  std::cerr << fault << '\n';
  std::abort();
}
