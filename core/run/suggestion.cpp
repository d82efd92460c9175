#include "run/suggestion.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/strings.h"

namespace halftune {
namespace {

// Smaller differences in likeness are chance.
constexpr double likeness_margin = 0.01;

struct ScoredStep {
  std::int64_t step = 0;
  StepScore score;
  double loss = INFINITY;  // of validation
  std::string exported;
};

std::vector<ScoredStep> scored_steps(const Evidence& evidence) {
  std::vector<ScoredStep> steps;
  for (const auto& [step, score] : evidence.scores) {
    ScoredStep one{.step = step, .score = score};
    if (step > 0 && score.previews > 0) one.exported = evidence.export_of(step);
    if (evidence.validation_losses.contains(step)) one.loss = evidence.validation_losses.at(step);
    if (!one.exported.empty()) steps.push_back(std::move(one));
  }
  return steps;
}

double highest_likeness(const std::vector<ScoredStep>& steps) {
  return std::ranges::max(steps, {}, [](const ScoredStep& one) { return one.score.likeness; }).score.likeness;
}

Suggestion by_validation(const Evidence& evidence) {
  const auto& losses = evidence.validation_losses;
  const auto best = std::ranges::min_element(losses, {}, [](const auto& entry) { return entry.second; });
  if (best == losses.end() || best->first == 0) return {};
  Suggestion suggestion{.step = best->first, .exported = evidence.export_of(best->first)};
  if (suggestion.exported.empty()) return {};
  suggestion.reason = concat("Step ", best->first, " has the lowest validation loss.");
  suggestion.trust =
      "That loss shows overfitting, but not how good the results are, so compare the previews too.";
  return suggestion;
}

// `steps` are left with those that copy least. Returns the others that are more alike.
std::vector<std::string> drop_copying_steps(std::vector<ScoredStep>& steps) {
  const auto copies = [](const ScoredStep& one) { return one.score.copies; };
  const auto copying =
      std::ranges::stable_partition(steps, [fewest = copies(std::ranges::min(steps, {}, copies))](
                                               const ScoredStep& one) { return one.score.copies == fewest; });
  const std::vector<ScoredStep> dropped(copying.begin(), copying.end());
  steps.erase(copying.begin(), copying.end());
  std::vector<std::string> names;
  for (const ScoredStep& one : dropped) {
    if (one.score.likeness > highest_likeness(steps)) names.push_back(concat(one.step));
  }
  return names;
}

// `start` is NaN if the previews of step 0 were not scored.
Suggestion by_likeness(std::vector<ScoredStep> steps, double start) {
  const double halfway = std::midpoint(start, highest_likeness(steps));
  if (halfway > start)
    std::erase_if(steps, [&](const ScoredStep& one) { return one.score.likeness < halfway; });
  const std::vector<std::string> copying = drop_copying_steps(steps);
  const auto suggested = [&](const ScoredStep& chosen, const std::string& merit, const std::string& rest) {
    return Suggestion{chosen.step, chosen.exported,
                      concat("Step ", chosen.step, " ", merit, " (", likeness_text(chosen.score.likeness),
                             std::isnan(start) ? "" : ", from " + likeness_text(start) + " before training",
                             ")", rest, ".")};
  };
  if (steps.front().score.copies > 0) {
    return suggested(
        steps.front(), "is the first with a high likeness and the fewest copies",
        ", though it too nearly copies a training image: try fewer steps, more varied images, or "
        "preview prompts that differ from the captions");
  }

  const double highest = highest_likeness(steps);
  std::erase_if(steps, [&](const ScoredStep& one) { return one.score.likeness < highest - likeness_margin; });
  const ScoredStep& chosen = *std::ranges::min_element(steps, {}, &ScoredStep::loss);
  return suggested(
      chosen,
      steps.size() > 1 && std::isfinite(chosen.loss)
          ? "has the lowest validation loss of the saved steps with about the highest likeness"
      : chosen.score.likeness < highest ? "is the first saved step with about the highest likeness"
                                        : "has the highest likeness of the saved steps",
      copying.empty() ? ", and no copy was found among its previews"
                      : concat(", leaving out ", copying.size() == 1 ? "step " : "steps ", first_few(copying),
                               ", whose previews nearly copy training images"));
}

}  // namespace

Suggestion suggest_step(const Evidence& evidence) {
  const std::vector<ScoredStep> steps = scored_steps(evidence);
  Suggestion validated = by_validation(evidence);
  if (steps.empty()) return validated;
  const auto first = evidence.scores.find(0);
  const double start =
      first != evidence.scores.end() && first->second.previews > 0 ? first->second.likeness : NAN;
  const bool is_flat = highest_likeness(steps) < start + likeness_margin;
  if (is_flat && validated.step > 0) {
    validated.reason.back() = ',';
    validated.reason += " and likeness has not risen.";
    return validated;
  }

  Suggestion suggestion = by_likeness(steps, start);
  const std::int64_t previews = evidence.scores.at(suggestion.step).previews;
  suggestion.trust =
      is_flat
          ? "Likeness has not risen, so it says little here: see that the preview prompts have the trigger."
      : steps.size() == 1
          ? "No other saved step has scored previews, so nothing was compared with it."
          : concat(
                "Likeness rests on ", previews == 1 ? "only 1 preview" : concat(previews, " previews"),
                " a step, rewards the training images' backgrounds too, and ignores the prompt, so compare "
                "the neighbouring steps by eye.");
  if (validated.step > 0 && validated.step != suggestion.step)
    suggestion.trust += concat(" The validation loss favours step ", validated.step, ".");
  return suggestion;
}

}  // namespace halftune
