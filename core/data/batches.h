#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace halftune {

struct Draw {
  std::size_t example;
  std::int64_t position;  // In the whole run. It seeds the example's noise.
  bool operator==(const Draw&) const = default;
};

using MicroBatch = std::vector<Draw>;

// Which examples each step trains on. An epoch sees every example once. A step's examples and positions
// depend on batch_size * accumulation, never on how that product is split. For one thread at a time.
class BatchPlan {
 public:
  // Examples may share a micro-batch only if their groups are equal (one bucket, one caption length).
  BatchPlan(std::vector<std::int64_t> groups, std::int64_t batch_size, std::int64_t accumulation,
            std::int64_t seed);

  std::int64_t steps_per_epoch() const;

  // Steps count from 1. A pure function of its argument.
  std::vector<MicroBatch> step(std::int64_t step) const;

 private:
  std::vector<std::vector<Draw>> plan_epoch(std::int64_t epoch) const;

  std::vector<std::int64_t> groups_;
  std::size_t batch_size_;
  std::size_t step_size_;
  std::int64_t seed_;
  mutable std::int64_t cached_epoch_ = -1;
  mutable std::vector<std::vector<Draw>> cached_steps_;
};

}  // namespace halftune
