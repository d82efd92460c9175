#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace halftune {

// Lower-case hex digest of the pieces, joined.
std::string sha256(const std::vector<Bytes>& pieces);

}  // namespace halftune
