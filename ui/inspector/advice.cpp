#include "ui/inspector/advice.h"

#include <algorithm>
#include <cmath>

#include "ui/common/text.h"
#include "ui/inspector/summaries.h"

namespace halftune {
namespace {

constexpr std::size_t recent_inspections = 20;
constexpr std::size_t fewest_inspections = 12;
constexpr double alarming_growth = 4;
// Of the examples in each of the two periods, and of the change in their loss that is more than chance.
constexpr std::size_t fewest_examples = 100;
constexpr double clear_change = 0.15;

QString percent_text(double share) { return QString::number(qRound(share * 100)) + '%'; }

// The median over those steps. NaN if none is finite.
double usual_gradient(std::span<const double> norms) {
  std::vector<double> finite;
  std::ranges::copy_if(norms, std::back_inserter(finite), [](double norm) { return std::isfinite(norm); });
  if (finite.empty()) return NAN;
  std::ranges::nth_element(finite, finite.begin() + std::ssize(finite) / 2);
  return finite[finite.size() / 2];
}

// For each layer, in how many of the inspections its gradient was such.
std::vector<std::size_t> layer_counts(const RunLog& log, std::span<const InspectionEvent> inspections,
                                      bool (*is_such)(double)) {
  std::vector<std::size_t> counts(log.started->layers.size());
  for (const InspectionEvent& inspection : inspections) {
    for (std::size_t layer = 0; layer < std::min(counts.size(), inspection.gradient.size()); ++layer)
      counts[layer] += is_such(inspection.gradient[layer]) ? 1 : 0;
  }
  return counts;
}

// Of the mean over some bins, so that it does not matter which timesteps were drawn. NaN if none has both.
double loss_change(std::span<const double> early, std::span<const double> late) {
  double sum = 0;
  double count = 0;
  for (std::size_t bin = 0; bin < early.size(); ++bin) {
    const double ratio = std::log(late[bin] / early[bin]);
    sum += std::isfinite(ratio) ? ratio : 0;
    count += std::isfinite(ratio) ? 1 : 0;
  }
  return count == 0 ? NAN : std::expm1(sum / count);
}

}  // namespace

Advice advice_on_layers(const RunLog& log) {
  if (log.inspections.size() < fewest_inspections || log.started->layers.empty())
    return {
        "It is too early to judge. Bright columns are steps with large gradients, and grey ones overflowed."};
  const auto name_at = [&](const auto& counts, auto place) {
    return to_qt(log.started->layers[place - counts.begin()]);
  };
  // The first steps overflow on purpose, while the loss scale finds its level.
  const auto recent =
      std::span(log.inspections).last(std::min(log.inspections.size() / 2, recent_inspections));
  const auto overflows = layer_counts(log, recent, [](double norm) { return !std::isfinite(norm); });
  if (const auto worst = std::ranges::max_element(overflows); *worst * 4 > recent.size()) {
    return {QString("Gradients overflowed in %1 of the last %2 inspected steps, as in %3. Lower the learning "
                    "rate, or set Base precision to bf16 or fp32.")
                .arg(QString::number(*worst), QString::number(recent.size()), name_at(overflows, worst)),
            true};
  }
  // An adapter's gradients grow at first, since it starts from zero.
  const std::span<const double> norms = log.metrics.gradient_norm;
  const std::size_t quarter = norms.size() / 4;
  const double growth = usual_gradient(norms.last(quarter)) / usual_gradient(norms.subspan(quarter, quarter));
  if (growth > alarming_growth && std::isfinite(growth)) {
    return {"Gradients have grown " + readable_number(growth) +
                " times, so training may be diverging. Halve the learning rate, or take an earlier step.",
            true};
  }
  const auto zeros = layer_counts(log, log.inspections, [](double norm) { return norm == 0; });
  if (const auto idle = std::ranges::find(zeros, log.inspections.size()); idle != zeros.end()) {
    return {"No gradient has reached " + counted(std::ranges::count(zeros, *idle), "layer") + ", such as " +
                name_at(zeros, idle) +
                ". Choose other target modules, or see that the masks are not all black.",
            true};
  }
  return {
      "Gradients are steady, so there is nothing to change. If the map grows brighter towards the right, "
      "lower the learning rate."};
}

Advice advice_on_timesteps(const RunLog& log) {
  const auto [first, last] = first_and_last_examples(log);
  if (first.size() < fewest_examples)
    return {"Too few images have been seen to compare. Go by the previews."};
  const auto early = mean_loss_by_timestep(first);
  const auto late = mean_loss_by_timestep(last);
  const double change = loss_change(early, late);
  if (change > clear_change)
    return {"The loss has risen by " + percent_text(change) + ". Lower the learning rate.", true};
  if (change > -clear_change || std::isnan(change))
    return {
        "The loss has hardly moved, as is usual for images. If the previews have not either, raise the "
        "learning rate or the steps."};
  constexpr std::size_t half = timestep_bins / 2;
  const bool in_detail = loss_change(std::span(early).first(half), std::span(late).first(half)) <
                         loss_change(std::span(early).last(half), std::span(late).last(half));
  return {"The loss has fallen by " + percent_text(-change) +
          (in_detail ? ", most in fine detail. If shapes lag in the previews, raise Lowest timestep."
                     : ", most in composition. If previews copy poses or scenes, take an earlier step.")};
}

Advice advice_on_time(const RunLog& log) {
  const StepSeconds mean = mean_step_seconds(log.inspections);
  const double total = mean.inputs + mean.forward + mean.backward + mean.update;
  if (mean.inputs > 0.25 * total) {
    return {
        QString("Inputs take ") + percent_text(mean.inputs / total) + " of a step. " +
            (log.medium == Medium::images
                 ? "Switch off Random crop and Shuffle tags, which bypass the cache, or use a faster disk."
                 : "Close programs that keep the CPU busy."),
        true};
  }
  if (mean.update > 0.3 * total) {
    return {"The update takes " + percent_text(mean.update / total) +
            " of a step. A larger batch shares it among more examples."};
  }
  if (log.started->recompute) {
    return {
        "Gradient checkpointing repeats forward work to save memory. A smaller batch or a quantised base "
        "may need less of it."};
  }
  return {log.medium == Medium::images
              ? "The model takes the time, as it should. A lower resolution is faster."
              : "The model takes the time, as it should. Shorter texts are faster."};
}

}  // namespace halftune
