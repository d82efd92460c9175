#pragma once

#include <rapidcheck.h>

#include <cstddef>
#include <string>

namespace halftune {

// Inside a RapidCheck property: the bytes with a few of them changed, removed or repeated.
inline std::string mutated(std::string bytes) {
  // Without the resize, the first cases would all stay near the start.
  const auto below = [](std::size_t end) {
    return *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, end));
  };
  for (std::size_t changes = 1 + below(3); changes > 0 && !bytes.empty(); --changes) {
    const std::size_t at = below(bytes.size());
    const std::size_t way = below(6);
    if (way == 0) {
      bytes.erase(at, 1 + below(8));
    } else if (way == 1) {
      bytes.insert(at, bytes.substr(below(bytes.size()), 1 + below(8)));
    } else {
      bytes[at] = static_cast<char>(below(256));
    }
  }
  return bytes;
}

}  // namespace halftune
