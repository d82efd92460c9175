#include "data/batches.h"

#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "base/seeds.h"

namespace halftune {
namespace {

// Groups are shuffled too, so that the short step does not fall to the same one in each epoch.
std::vector<std::vector<Draw>> shuffled_groups(const std::vector<std::int64_t>& groups, Random& random) {
  std::vector<std::size_t> examples(groups.size());
  std::iota(examples.begin(), examples.end(), 0);
  random.shuffle(examples);

  std::map<std::int64_t, std::size_t> places;
  std::vector<std::vector<Draw>> members;
  for (const std::size_t example : examples) {
    const auto [place, is_new] = places.try_emplace(groups[example], members.size());
    if (is_new) members.emplace_back();
    members[place->second].push_back({.example = example, .position = 0});
  }
  random.shuffle(members);
  return members;
}

// Appends as many full steps as the draws make, and returns the rest.
std::vector<Draw> fill_steps(const std::vector<Draw>& draws, std::size_t step_size,
                             std::vector<std::vector<Draw>>& steps) {
  std::vector<Draw> step;
  for (const Draw& draw : draws) {
    step.push_back(draw);
    if (step.size() == step_size) steps.push_back(std::exchange(step, {}));
  }
  return step;
}

}  // namespace

BatchPlan::BatchPlan(std::vector<std::int64_t> groups, std::int64_t batch_size, std::int64_t accumulation,
                     std::int64_t seed)
    : groups_(std::move(groups)),
      batch_size_(static_cast<std::size_t>(batch_size)),
      step_size_(batch_size_ * static_cast<std::size_t>(accumulation)),
      seed_(seed) {
  if (groups_.empty() || batch_size < 1 || accumulation < 1) {
    throw std::invalid_argument("BatchPlan: examples, batch size and accumulation must each be at least 1");
  }
}

std::int64_t BatchPlan::steps_per_epoch() const {
  return static_cast<std::int64_t>((groups_.size() - 1) / step_size_ + 1);
}

std::vector<std::vector<Draw>> BatchPlan::plan_epoch(std::int64_t epoch) const {
  Random random(derive_seed(seed_, Purpose::order, epoch));
  std::vector<std::vector<Draw>> steps;
  std::vector<Draw> leftovers;
  for (const auto& group : shuffled_groups(groups_, random)) {
    const auto rest = fill_steps(group, step_size_, steps);
    leftovers.insert(leftovers.end(), rest.begin(), rest.end());
  }
  auto short_step = fill_steps(leftovers, step_size_, steps);
  if (!short_step.empty()) steps.push_back(std::move(short_step));
  random.shuffle(steps);

  std::int64_t position = epoch * std::ssize(groups_);
  for (auto& draws : steps) {
    for (Draw& draw : draws) draw.position = position++;
  }
  return steps;
}

std::vector<MicroBatch> BatchPlan::step(std::int64_t step) const {
  if (step < 1) throw std::invalid_argument("BatchPlan: steps count from 1");
  const std::int64_t epoch = (step - 1) / steps_per_epoch();
  if (epoch != cached_epoch_) {
    cached_steps_ = plan_epoch(epoch);
    cached_epoch_ = epoch;
  }

  std::vector<MicroBatch> batches;
  for (const Draw& draw : cached_steps_[static_cast<std::size_t>((step - 1) % steps_per_epoch())]) {
    const bool fits = !batches.empty() && batches.back().size() < batch_size_ &&
                      groups_[batches.back().front().example] == groups_[draw.example];
    if (!fits) batches.emplace_back();
    batches.back().push_back(draw);
  }
  return batches;
}

}  // namespace halftune
