#include "ui/training/run_charts.h"

#include <algorithm>

#include "ui/common/text.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

// That point of a curve, if it has one at that step.
void mark_step(ChartContent& content, const QString& name, std::int64_t step) {
  const Curve curve = content.curves.front();
  const auto found = std::ranges::find(curve.steps, static_cast<double>(step));
  if (step == 0 || found == curve.steps.end()) return;
  const auto place = static_cast<std::size_t>(found - curve.steps.begin());
  content.curves.push_back(
      {name, curve.steps.subspan(place, 1), curve.values.subspan(place, 1), colours().good, Stroke::marks});
}

ChartContent likeness_content(const RunLog& log) {
  const Likenesses& all = log.likeness;
  ChartContent content{"Likeness", {{"mean", all.step, all.mean, colours().curves[4], Stroke::dots}}};
  if (log.suggestion) mark_step(content, "suggested", log.suggestion->step);
  if (!all.copy_step.empty())
    content.curves.push_back({"copy", all.copy_step, all.copy_mean, colours().error, Stroke::marks});
  return content;
}

ChartContent validation_content(const RunLog& log) {
  const Validations& all = log.validations;
  const bool text = log.medium == Medium::text && !log.has_pairs();
  const std::vector<double>& values = text ? all.perplexity : all.loss;
  ChartContent content{text ? "Validation perplexity" : "Validation loss",
                       {{"", all.step, values, colours().curves[1], Stroke::dots}}};
  mark_step(content, "best: step " + readable_count(all.best_step), all.best_step);
  return content;
}

ChartContent token_rate_content(const RunLog& log) {
  return {"Tokens a second",
          {{"tokens a second", log.metrics.step, log.metrics.tokens_per_second, colours().curves[5]}}};
}

ChartContent scale_content(const RunLog& log) {
  ChartContent content{"Loss scale", {{"scale", log.metrics.step, log.metrics.scale, colours().curves[4]}}};
  if (!log.skipped.step.empty()) {
    content.curves.push_back(
        {"skipped", log.skipped.step, log.skipped.scale, colours().error, Stroke::marks});
  }
  return content;
}

ChartContent gradient_content(const RunLog& log) {
  return {"Gradient norm",
          {{"before clipping", log.metrics.step, log.metrics.gradient_norm, colours().curves[1]}}};
}

ChartContent rate_content(const RunLog& log) {
  return {"Learning rate", {{"rate", log.metrics.step, log.metrics.learning_rate, colours().curves[2]}}};
}

ChartContent memory_content(const RunLog& log) {
  const Metrics& all = log.metrics;
  const QColor inner = colours().curves[3];
  const QColor outer = colours().curves[5];
  if (!log.memory.on_accelerator) {
    return {all.step.empty() ? "Memory" : "Process RAM, GiB",
            {{"tensors", all.step, all.allocated_gib, inner}, {"in all", all.step, all.reserved_gib, outer}}};
  }
  return {"VRAM, GiB",
          {{"allocated", all.step, all.allocated_gib, inner},
           {"reserved", all.step, all.reserved_gib, outer},
           {"total", all.step, all.total_gib, colours().muted, Stroke::dashed}}};
}

Chart* run_chart(const RunLog& log, ValueAxis axis, ChartContent (*content_of)(const RunLog&)) {
  return new Chart(axis, [&log, content_of] {
    ChartContent content = content_of(log);
    content.last_step = static_cast<double>(log.steps());
    return content;
  });
}

// A value of each step under its moving mean, and the same of the validations, if that is given.
Chart* smoothed_chart(const RunLog& log, ValueAxis axis, const QString& title,
                      const std::vector<double>& each, const std::function<std::size_t()>& smoothing,
                      const std::vector<double>* validated = nullptr) {
  return new Chart(axis, [=, &log, &each, means = std::vector<double>()]() mutable {
    const std::size_t window = smoothing();
    ChartContent content{
        title,
        {{"each step", log.metrics.step, each, colours().accent, window > 1 ? Stroke::faint : Stroke::line}},
        static_cast<double>(log.steps())};
    if (window > 1) {
      means = moving_mean(each, window);
      content.curves.push_back({"smoothed", log.metrics.step, means, colours().accent});
    }
    if (validated != nullptr && !validated->empty())
      content.curves.push_back({"validation", log.validations.step, *validated, colours().curves[1]});
    return content;
  });
}

}  // namespace

RunCharts::RunCharts(const RunLog& log, const std::function<std::size_t()>& smoothing)
    : loss(smoothed_chart(log, ValueAxis::from_zero, "Loss", log.metrics.loss, smoothing)),
      likeness(run_chart(log, ValueAxis::fitted, likeness_content)),
      validation(run_chart(log, ValueAxis::fitted, validation_content)),
      margin(smoothed_chart(log, ValueAxis::fitted, "Margin", log.metrics.margin, smoothing,
                            &log.validations.margin)),
      wins(smoothed_chart(log, ValueAxis::from_zero, "Chosen wins, %", log.metrics.win_percent, smoothing,
                          &log.validations.win_percent)),
      scale(run_chart(log, ValueAxis::powers_of_two, scale_content)),
      memory(run_chart(log, ValueAxis::from_zero, memory_content)),
      gradient_norm(run_chart(log, ValueAxis::from_zero, gradient_content)),
      learning_rate(run_chart(log, ValueAxis::from_zero, rate_content)),
      token_rate(run_chart(log, ValueAxis::from_zero, token_rate_content)) {
  Chart::zoom_together(all());
}

}  // namespace halftune
