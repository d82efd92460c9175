#pragma once

#include <functional>
#include <future>
#include <map>

#include "nn/tensor_io.h"

namespace halftune {

// Reads inputs on a thread of its own while the GPU works. It is only ever a shortcut: a read that fails
// leaves nothing, so whoever needs the input meets the error itself, at its own step.
class ReadAhead {
 public:
  // By keys that name their contents. An empty result is a failure.
  using Reads = std::map<std::string, std::function<NamedTensors()>>;

  // Drops what was read before.
  void start(Reads reads);

  // Waits for the reads. Empty if the key was not among them, or its read failed.
  NamedTensors find(const std::string& key) const;

 private:
  std::shared_future<std::map<std::string, NamedTensors>> results_;
};

}  // namespace halftune
