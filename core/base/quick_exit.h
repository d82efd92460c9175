#pragma once

#include <cstdio>
#include <cstdlib>

namespace halftune {

// Call it first in main. The process then ends without the destructors of the libraries that were loaded with
// it, in which LibTorch spends a quarter of a short command unregistering its operators.
inline void skip_library_teardown() {
  ::on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
}

}  // namespace halftune
