#pragma once

#include "base/files.h"

namespace halftune {

// An output folder as the tables hold it: the same however it was reached.
inline fs::path output_key(const fs::path& folder) {
  std::error_code failure;
  const fs::path real = fs::weakly_canonical(folder, failure);
  return failure ? folder : real;
}

}  // namespace halftune
