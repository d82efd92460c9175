#include <algorithm>

#include "history/queue.h"

namespace halftune {
namespace {

constexpr std::string_view steps_override = "train.steps=";

// The overrides that make a step slower or faster by much, or change how many there are.
std::vector<std::string> costly_overrides(const QueuedJob& job) {
  std::vector<std::string> costly;
  std::ranges::copy_if(job.overrides, std::back_inserter(costly), [](const std::string& text) {
    const auto cheap =
        spelled("adapter.rank=", "adapter.alpha=", "adapter.dropout=", "train.learning_rate=", "train.seed=",
                "train.schedule=", "train.warmup",
                "train.weight_decay=", "train.optimizer=", "train.dpo_beta=", "output.", steps_override);
    return std::ranges::none_of(cheap, [&](std::string_view start) { return text.starts_with(start); });
  });
  return costly;
}

std::int64_t steps_like(const QueuedJob& job, const QueuedJob& sibling) {
  std::int64_t steps = sibling.steps;
  for (const std::string& text : job.overrides) {
    if (text.starts_with(steps_override))
      steps = static_cast<std::int64_t>(leading_number<double>(trim(text.substr(steps_override.size()))));
  }
  return steps;
}

}  // namespace

std::map<std::int64_t, double> seconds_left(const std::vector<QueuedJob>& jobs) {
  std::map<std::pair<std::int64_t, std::vector<std::string>>, const QueuedJob*> timed;
  for (const QueuedJob& job : jobs) {
    if (job.sweep != 0 && job.seconds_per_step > 0) timed[{job.sweep, costly_overrides(job)}] = &job;
  }
  std::map<std::int64_t, double> left;
  for (const QueuedJob& job : jobs) {
    if (!job.is_pending()) continue;
    const auto found = timed.find({job.sweep, costly_overrides(job)});
    const QueuedJob* like = job.seconds_per_step > 0 ? &job : found == timed.end() ? nullptr : found->second;
    if (like == nullptr) continue;
    const std::int64_t steps = job.steps > 0 ? job.steps : steps_like(job, *like);
    if (steps > 0) left[job.id] = static_cast<double>(steps - job.step) * like->seconds_per_step;
  }
  return left;
}

}  // namespace halftune
