#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/model_download.h"
#include "app/cli/terminal.h"
#include "run/output_folder.h"

namespace halftune {
namespace {

nlohmann::ordered_json report_json(const CheckReport& report) {
  auto images = nlohmann::ordered_json::array();
  for (const CheckedImage& image : report.images) {
    images.push_back({{"path", image.path.string()},
                      {"caption", image.caption},
                      {"bucket", {image.bucket_width, image.bucket_height}},
                      {"tokens", image.tokens},
                      {"repeats", image.repeats},
                      {"held_out", image.held_out}});
  }
  auto precision = nlohmann::ordered_json::array();
  for (const PlannedPrecision& rule : report.precision) {
    precision.push_back({{"module", rule.module},
                         {"storage", name_of(rule.storage)},
                         {"compute", name_of(rule.compute)},
                         {"reason", rule.reason}});
  }
  return {{"model", model_json(report.model)},
          {"images", images},
          {"steps", report.steps},
          {"steps_per_epoch", report.steps_per_epoch},
          {"adapter", {{"modules", report.adapter_modules}, {"parameters", report.adapter_parameters}}},
          {"device", report.device},
          {"recompute", report.recompute},
          {"precision", precision},
          {"disk",
           {{"output", report.disk.output},
            {"output_free", report.disk.output_free},
            {"cache", report.disk.cache},
            {"cache_free", report.disk.cache_free}}},
          {"warnings", report.warnings}};
}

void print_report(const CheckReport& report) {
  const auto row = [](std::string_view title, const std::string& text) {
    print_line(fmt::format("{:<10} {}", title, text));
  };
  row("Model", model_line(report.model));

  std::map<std::pair<std::int64_t, std::int64_t>, int> buckets;
  for (const CheckedImage& image : report.images) ++buckets[{image.bucket_width, image.bucket_height}];
  std::int64_t looks = 0;
  for (const CheckedImage& image : report.images) looks += image.held_out ? 0 : image.repeats;
  row("Pictures", looks == std::ssize(report.images)
                      ? std::to_string(looks)
                      : fmt::format("{}, and an epoch shows {}", report.images.size(), looks));
  for (const auto& [size, count] : buckets) {
    row("", fmt::format("{} at {}x{}", count, size.first, size.second));
  }
  std::vector<std::string> held_out;
  for (const CheckedImage& image : report.images) {
    if (image.held_out) held_out.push_back(image.path.filename().string());
  }
  if (!held_out.empty()) row("Held out", first_few(held_out));
  row("Caption", fmt::format("\"{}\" ({})", report.images.front().caption,
                             report.images.front().path.filename().string()));

  row("Steps", fmt::format("{}, or {:.1f} epochs", report.steps,
                           static_cast<double>(report.steps) / static_cast<double>(report.steps_per_epoch)));
  row("Adapter", fmt::format("{} layers, {} parameters, fp32", report.adapter_modules,
                             readable_count(report.adapter_parameters)));
  row("Device", fmt::format("{}, recompute {}", report.device, report.recompute ? "on" : "off"));
  for (const PlannedPrecision& rule : report.precision) {
    row(&rule == &report.precision.front() ? "Precision" : "",
        fmt::format("{:<16} {} stored, {} products ({})", rule.module, name_of(rule.storage),
                    name_of(rule.compute), rule.reason));
  }
  const DiskNeed& disk = report.disk;
  row("Disk", fmt::format("up to {} of output, with {} free", readable_bytes(disk.output),
                          readable_bytes(disk.output_free)));
  row("", fmt::format("up to {} of cache, with {} free", readable_bytes(disk.cache),
                      readable_bytes(disk.cache_free)));
  for (const std::string& warning : report.warnings) print_warning(warning);
}

}  // namespace

int check_command(const Engine& engine, const ProjectArguments& arguments, bool json) {
  const Project project = arguments.load();
  download_with_progress(project.settings.model);
  CheckReport report = engine.check(project, {});
  const OutputFolder output{project.settings.output.dir, project.settings.output.name};
  if (output.holds_results()) report.warnings.push_back(output.results_message());
  json ? print_json(report_json(report)) : print_report(report);
  return exit_done;
}

}  // namespace halftune
