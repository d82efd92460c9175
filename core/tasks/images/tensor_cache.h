#pragma once

#include <functional>
#include <set>

#include "nn/tensor_io.h"
#include "run/channel.h"

namespace halftune {

// Encoded inputs on disk, one checksummed file for each key. It is only ever a shortcut: an entry that is
// missing or damaged is computed again, and one that cannot be written stays in memory. Entries appear
// whole, so any number of processes may share the folder.
class TensorCache {
 public:
  explicit TensorCache(fs::path folder) : folder_(std::move(folder)) {}

  NamedTensors get(const std::string& key, const std::function<NamedTensors()>& compute, Channel& channel);

  // Empty if the entry is missing or damaged. May run on any thread.
  NamedTensors read(const std::string& key) const;

  // Deletes the entries that have been unused longest, but none that this object has served.
  void trim(std::int64_t limit_bytes, Channel& channel) const;

 private:
  fs::path path_of(const std::string& key) const { return folder_ / (key + ".safetensors"); }

  fs::path folder_;
  std::set<fs::path> served_;
  std::map<std::string, NamedTensors> unwritten_;
};

}  // namespace halftune
