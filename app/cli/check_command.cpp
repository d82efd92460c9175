#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/follow_job.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/bounded_json.h"
#include "project/project.h"
#include "run/check_totals.h"
#include "run/output_folder.h"

namespace halftune {
namespace {

std::vector<std::string> trained_parts(const CheckedText& text) {
  std::vector<std::string> parts;
  parts.reserve(text.trained.size());
  for (const auto& [begin, end] : text.trained) parts.push_back(text.text.substr(begin, end - begin));
  return parts;
}

nlohmann::ordered_json memory_json(const MemoryReport& memory) {
  return {{"peak", memory.peak},
          {"caching", memory.caching},
          {"training", memory.training},
          {"preview", memory.preview},
          {"limit", memory.limit},
          {"blocks", memory.blocks},
          {"recomputed", memory.recomputed},
          {"offloaded", memory.offloaded},
          {"sharded", memory.sharded},
          {"plan", memory.plan},
          {"fits", memory.problem.empty()}};
}

nlohmann::ordered_json report_json(const CheckReport& report, const Settings& settings) {
  const auto path_or_null = [](const fs::path& path) {
    return path.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(path.string());
  };
  auto images = nlohmann::ordered_json::array();
  for (const CheckedImage& image : report.images) {
    images.push_back({{"path", image.path.string()},
                      {"caption", image.caption},
                      {"bucket", {image.bucket_width, image.bucket_height}},
                      {"tokens", image.tokens},
                      {"repeats", image.repeats},
                      {"held_out", image.held_out},
                      {"prior", image.prior},
                      {"control", path_or_null(image.control)},
                      {"reference", path_or_null(image.reference)},
                      {"rotated", image.rotated},
                      {"cropped", image.cropped},
                      {"masked", image.masked}});
  }
  auto precision = nlohmann::ordered_json::array();
  for (const PlannedPrecision& rule : report.precision) {
    precision.push_back({{"module", rule.module},
                         {"storage", rule.storage_name()},
                         {"compute", name_of(rule.compute)},
                         {"reason", rule.reason}});
  }
  return {{"model", model_json(report.model)},
          {"task", name_of(settings.task)},
          {"images", images},
          {"class_pictures_to_draw", image_totals(report, settings).to_generate},
          {"steps", report.steps},
          {"steps_per_epoch", report.steps_per_epoch},
          {"adapter", {{"modules", report.adapter_modules}, {"parameters", report.adapter_parameters}}},
          {"device", report.device},
          {"recompute", report.recompute},
          {"memory", memory_json(report.memory)},
          {"precision", precision},
          {"disk",
           {{"output", report.disk.output},
            {"output_free", report.disk.output_free},
            {"cache", report.disk.cache},
            {"cache_free", report.disk.cache_free}}},
          {"warnings", report.warnings}};
}

// The texts go out one by one: as a tree they would take several times the dataset's size.
void print_report_json(const CheckReport& report, const Settings& settings) {
  const std::string rest = json_line(report_json(report, settings));
  write_to(Stream::out, R"({"texts":[)");
  for (const CheckedText& text : report.texts) {
    nlohmann::ordered_json entry = {{"path", text.path.string()}, {"line", text.line},
                                    {"text", text.text},          {"trained", trained_parts(text)},
                                    {"tokens", text.tokens},      {"trained_tokens", text.trained_tokens},
                                    {"repeats", text.repeats},    {"held_out", text.held_out}};
    if (text.rejected) entry["rejected"] = *text.rejected;
    write_to(Stream::out, (&text == &report.texts.front() ? "" : ",") + printable(json_line(entry)));
  }
  print_line("]," + rest.substr(1));
}

void print_row(std::string_view title, const std::string& text) {
  print_line(fmt::format("{:<10} {}", title, text));
}

void print_texts(const CheckReport& report) {
  std::int64_t tokens = 0;
  std::int64_t trained = 0;
  std::int64_t held_out = 0;
  for (const CheckedText& text : report.texts) {
    held_out += text.held_out ? 1 : 0;
    tokens += text.held_out ? 0 : text.tokens * text.repeats;
    trained += text.held_out ? 0 : text.trained_tokens * text.repeats;
  }
  const CheckedText& first = report.texts.front();
  print_row(first.rejected ? "Pairs" : "Examples",
            fmt::format("{} of up to {} tokens, and {} for validation", std::ssize(report.texts) - held_out,
                        report.sequence_length, held_out));
  print_row("Tokens", fmt::format("{} in an epoch, of which {} are trained", readable_count(tokens),
                                  readable_count(trained)));
  print_row("First", fmt::format("{} ({}, line {})", one_line(first.text), first.path.filename().string(),
                                 first.line));
  print_row(first.rejected ? "Chosen" : "Trained", one_line(join(trained_parts(first), " ... ")));
  if (first.rejected) print_row("Rejected", one_line(*first.rejected));
}

void print_images(const CheckReport& report, const Settings& settings) {
  const ImageTotals totals = image_totals(report, settings);
  std::map<std::pair<std::int64_t, std::int64_t>, int> buckets;
  std::vector<std::string> held_out;
  std::int64_t in_epoch = 0;
  for (const CheckedImage& image : report.images) {
    if (image.prior) continue;
    ++buckets[{image.bucket_width, image.bucket_height}];
    in_epoch += image.held_out ? 0 : image.repeats;
    if (image.held_out) held_out.push_back(image.path.filename().string());
  }
  print_row("Images", in_epoch == totals.own
                          ? std::to_string(in_epoch)
                          : fmt::format("{}, and an epoch shows {}", totals.own, in_epoch));
  for (const auto& [size, count] : buckets) {
    print_row("", fmt::format("{} at {}x{}", count, size.first, size.second));
  }
  std::vector<std::string> edits;
  for (const auto& [word, edit] : {std::pair("rotated", &CheckedImage::rotated),
                                   {"cropped", &CheckedImage::cropped},
                                   {"masked", &CheckedImage::masked}}) {
    if (const auto count = std::ranges::count_if(report.images, edit))
      edits.push_back(concat(count, " ", word));
  }
  if (!edits.empty()) print_row("", join(edits, ", "));
  if (!held_out.empty()) print_row("Validation", first_few(held_out));
  const CheckedImage& first = *std::ranges::find(report.images, false, &CheckedImage::prior);
  print_row("Caption", fmt::format("\"{}\" ({})", first.caption, first.path.filename().string()));
  if (settings.task == TaskKind::controlnet)
    print_row("Controls", controls_text(totals, settings.controlnet));
  if (const std::string text = references_text(totals); !text.empty()) print_row("References", text);
  if (const std::string text = regularization_images_text(totals); !text.empty())
    print_row("Reg images", text);
}

void print_what_trains(const CheckReport& report, const Settings& settings) {
  const std::string parameters = readable_count(report.adapter_parameters) + " parameters, fp32";
  const std::string layers = fmt::format("{} layers, {}", report.adapter_modules, parameters);
  switch (settings.task) {
    case TaskKind::lora:
    case TaskKind::dpo:
    case TaskKind::controlnet:
      return print_row(result_title(settings), layers);
    case TaskKind::embedding:
      return print_row("Embedding",
                       fmt::format("the word \"{}\", {}", embedding_token(settings), parameters));
    case TaskKind::full:
      return print_row("Trains",
                       fmt::format("the {}{}: {}", family_named(report.model.family).network,
                                   settings.adapter.text_encoder ? " and the text encoders" : "", layers));
  }
}

void print_memory(const MemoryReport& memory) {
  std::vector<std::string> phases;
  for (const auto& [bytes, phase] : {std::pair{memory.training, "in a step"},
                                     {memory.preview, "in a preview"},
                                     {memory.caching, "while encoding"}}) {
    if (bytes > 0) phases.push_back(concat(readable_bytes(bytes), " ", phase));
  }
  print_row("Memory", join(phases, ", "));
  if (memory.problem.empty()) print_row("", memory.plan);
}

void print_report(const CheckReport& report, const Settings& settings) {
  print_row("Model", model_line(report.model));
  for (const ModelPart& part : report.model.parts) {
    if (part.path != report.model.parts.front().path)
      print_row("", fmt::format("{:<16} {} ({})", part.name, short_path(part.path), part.storage));
  }
  print_row("Task", name_of(settings.task));
  report.texts.empty() ? print_images(report, settings) : print_texts(report);
  print_row("Steps",
            fmt::format("{}, or {:.1f} epochs", report.steps,
                        static_cast<double>(report.steps) / static_cast<double>(report.steps_per_epoch)));
  print_what_trains(report, settings);
  print_row("Device",
            fmt::format("{}, gradient checkpointing {}", report.device, report.recompute ? "on" : "off"));
  print_memory(report.memory);
  for (const PlannedPrecision& rule : report.precision) {
    print_row(&rule == &report.precision.front() ? "Precision" : "",
              fmt::format("{:<16} {} stored, {} products ({})", rule.module, rule.storage_name(),
                          name_of(rule.compute), rule.reason));
  }
  const DiskNeed& disk = report.disk;
  print_row("Disk", fmt::format("up to {} of output, with {} free", readable_bytes(disk.output),
                                readable_bytes(disk.output_free)));
  if (disk.cache > 0) {
    print_row("", fmt::format("up to {} of cache, with {} free", readable_bytes(disk.cache),
                              readable_bytes(disk.cache_free)));
  }
  for (const std::string& warning : report.warnings) print_warning(warning);
}

}  // namespace

int check_command(const Engine& engine, const ProjectArguments& arguments, std::int64_t processes,
                  bool json) {
  Project project = arguments.load();
  project.settings.train.first_processes = processes;
  download_with_progress(project.settings.model);
  CheckReport report = engine.check(project, {});
  const OutputFolder output{project.settings.output.dir, project.settings.output.name};
  if (output.holds_results()) report.warnings.push_back(output.results_message());
  json ? print_report_json(report, project.settings) : print_report(report, project.settings);
  require_fit(report.memory);
  return exit_done;
}

}  // namespace halftune
