#include "tasks/images/read_ahead.h"

namespace halftune {

void ReadAhead::start(Reads reads) {
  results_ = {};
  // Where no thread can be had, the reads are made when they are needed.
  results_ = std::async(std::launch::async | std::launch::deferred, [reads = std::move(reads)] {
    std::map<std::string, NamedTensors> results;
    for (const auto& [key, read] : reads) {
      try {
        results[key] = read();
      } catch (const std::exception&) {
        results[key] = {};
      }
    }
    return results;
  });
}

NamedTensors ReadAhead::find(const std::string& key) const {
  if (!results_.valid()) return {};
  const auto found = results_.get().find(key);
  return found != results_.get().end() ? found->second : NamedTensors();
}

}  // namespace halftune
