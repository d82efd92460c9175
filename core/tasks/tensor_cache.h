#pragma once

#include <functional>
#include <future>
#include <map>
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

  // The two halves of `get`. The first gives nothing for an entry that has to be computed.
  NamedTensors find(const std::string& key);
  NamedTensors put(const std::string& key, const NamedTensors& computed, Channel& channel);

  bool has_file(const std::string& key) const;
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

// That of all the tensors' bytes. An encoder may take a minute to read, so a large one's is remembered until
// one of its files is written to.
std::string remembered_fingerprint(const TensorTable& tensors);

// Reads inputs on threads of its own while the GPU works. It is only ever a shortcut: a read that fails
// leaves nothing, so whoever needs the input meets the error itself, at its own step.
class ReadAhead {
 public:
  // By keys that name their contents. An empty result is a failure.
  using Reads = std::map<std::string, std::function<NamedTensors()>>;

  static constexpr std::int64_t most_reads_at_once =
      8;  // in the process, since each may hold a whole photograph

  // Drops what was read before.
  void start(Reads reads);

  // Waits for that read. Empty if there is none, or if it failed.
  NamedTensors find(const std::string& key) const;

 private:
  std::map<std::string, std::shared_future<NamedTensors>> results_;
};

}  // namespace halftune
