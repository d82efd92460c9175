#include "ui/training/run_charts.h"

#include <algorithm>

#include "ui/common/text.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

ChartContent loss_content(const RunLog& log) {
  const Metrics& all = log.metrics;
  return {"Loss",
          {{"each step", all.step, all.loss, colours().accent, Stroke::faint},
           {"smoothed", all.step, all.smoothed_loss, colours().accent}}};
}

ChartContent validation_content(const RunLog& log) {
  const Validations& all = log.validations;
  const bool text = log.medium == Medium::text && !log.has_pairs();
  const std::vector<double>& values = text ? all.perplexity : all.loss;
  ChartContent content{text ? "Validation perplexity" : "Validation loss",
                       {{text ? "perplexity" : "loss", all.step, values, colours().curves[1]}}};
  const auto best = std::ranges::find(all.step, static_cast<double>(all.best_step));
  if (all.best_step > 0 && best != all.step.end()) {
    const auto best_value = values.begin() + (best - all.step.begin());
    content.curves.push_back({"best: step " + readable_count(all.best_step),
                              {best, 1},
                              {best_value, 1},
                              colours().good,
                              Stroke::marks});
  }
  return content;
}

ChartContent preference_content(const RunLog& log, const QString& title, const std::vector<double>& each,
                                const std::vector<double>& smoothed, const std::vector<double>& held_out) {
  ChartContent content{title,
                       {{"each step", log.metrics.step, each, colours().accent, Stroke::faint},
                        {"smoothed", log.metrics.step, smoothed, colours().accent}}};
  if (!held_out.empty())
    content.curves.push_back({"validation", log.validations.step, held_out, colours().curves[1]});
  return content;
}

ChartContent margin_content(const RunLog& log) {
  return preference_content(log, "Margin", log.metrics.margin, log.metrics.smoothed_margin,
                            log.validations.margin);
}

ChartContent wins_content(const RunLog& log) {
  return preference_content(log, "Chosen wins, %", log.metrics.win_percent, log.metrics.smoothed_win_percent,
                            log.validations.win_percent);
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

}  // namespace

RunCharts::RunCharts(const RunLog& log)
    : loss(run_chart(log, ValueAxis::from_zero, loss_content)),
      validation(run_chart(log, ValueAxis::fitted, validation_content)),
      margin(run_chart(log, ValueAxis::fitted, margin_content)),
      wins(run_chart(log, ValueAxis::from_zero, wins_content)),
      token_rate(run_chart(log, ValueAxis::from_zero, token_rate_content)),
      scale(run_chart(log, ValueAxis::powers_of_two, scale_content)),
      gradient_norm(run_chart(log, ValueAxis::from_zero, gradient_content)),
      learning_rate(run_chart(log, ValueAxis::from_zero, rate_content)),
      memory(run_chart(log, ValueAxis::from_zero, memory_content)) {
  Chart::zoom_together(all());
}

}  // namespace halftune
