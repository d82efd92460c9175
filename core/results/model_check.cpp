#include "results/model_check.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <regex>

#include "base/block_set.h"
#include "base/process.h"
#include "data/images/image.h"
#include "results/temporary_folder.h"
#include "run/new_project.h"
#include "run/worker.h"

namespace halftune {
namespace {

constexpr std::int64_t checked_steps = 24;
// Enough for a replayed step to be among them.
constexpr std::int64_t compared_steps = 4;
constexpr std::int64_t checked_examples = 4;
// The two paths round differently, and a fault in a kernel is far larger than that.
constexpr double most_loss_difference = 0.02;
constexpr double most_gradient_difference = 0.1;

struct CheckedRun {
  StartedEvent started;
  std::vector<StepEvent> steps;
  std::vector<PreviewEvent> previews;
  std::vector<std::string> warnings;
  FinishedEvent finished;

  // The median, since the first steps also compile and record.
  double step_seconds() const {
    std::vector<StepEvent> sorted = steps;
    std::ranges::sort(sorted, {}, &StepEvent::seconds);
    return sorted[(sorted.size() - 1) / 2].seconds;
  }
};

std::string in_digits(double number, int digits = 4) { return concat(std::setprecision(digits), number); }

fs::path write_examples(const fs::path& folder, const ModelSummary& model) {
  fs::create_directory(folder);
  if (model.medium == Medium::text) {
    // As plain text, which needs no chat template.
    std::string records;
    const std::vector<std::string> lines =
        split(read_file(resource_path("text-demo") / "galley.jsonl"), '\n');
    for (const std::string& line : std::span(lines).first(checked_examples))
      records +=
          nlohmann::json{{"text", nlohmann::json::parse(line)["messages"].back()["content"]}}.dump() + "\n";
    write_atomically(folder / "texts.jsonl", records);
    return folder;
  }
  const std::int64_t side = std::min(model.resolution, smallest_preset_resolution);
  const fs::path pictures = resource_path("demo") / "pictures";
  for (const std::string name : {"01-meadow", "02-beach", "03-night", "04-snow"}) {
    save_png(load_image(pictures / (name + ".png"), {side, side}), folder / (name + ".png"));
    write_atomically(folder / (name + ".txt"), read_file(pictures / (name + ".txt")));
  }
  return folder;
}

Project checked_project(const Engine& engine, const ModelCheckRequest& request, const ModelSummary& model,
                        const fs::path& folder, const std::stop_token& stop) {
  NewProject wanted{.folder = folder, .model = request.model, .data = write_examples(folder / "data", model)};
  // It would only be a large download, since the result is thrown away.
  if (!family_named(model.family).training_adapter.empty() || model.variant == Variant::distilled)
    wanted.model.training_adapter = "none";
  Project project = create_project(engine, wanted, stop).project;
  Settings& settings = project.settings;
  if (request.base) settings.precision.base = request.base;
  settings.precision.initial_scale = 1024;
  TrainSettings& train = settings.train;
  train.device = request.device;
  train.steps = settings.checkpoint.every = settings.preview.every = checked_steps;
  train.warmup_steps = 0;
  train.schedule = Schedule::constant;
  if (model.medium == Medium::text) {
    settings.preview.prompts = {"The capital of France is"};
    settings.preview.max_tokens = 24;
    settings.preview.temperature = 0;
  } else {
    train.resolution = std::min(model.resolution, smallest_preset_resolution);
    settings.preview.score = Switch::off;
    settings.preview.prompts = {"a robot in a meadow"};
  }
  return project;
}

CheckedRun run_checked(const Engine& engine, const TrainRequest& request, Channel& channel) {
  CheckedRun run;
  Worker worker([&](Channel& own) { return engine.train(request, own); });
  const std::string activity = concat("training on the ", request.project.settings.output.name, " path");
  while (true) {
    channel.throw_if_stopping();
    for (Event& event : worker.channel().take_events(std::chrono::milliseconds(100))) {
      if (std::holds_alternative<ProgressEvent>(event)) channel.report(event);
      if (const auto* started = std::get_if<StartedEvent>(&event)) run.started = *started;
      if (const auto* preview = std::get_if<PreviewEvent>(&event)) run.previews.push_back(*preview);
      if (const auto* warning = std::get_if<WarningEvent>(&event)) run.warnings.push_back(warning->message);
      if (const auto* step = std::get_if<StepEvent>(&event)) {
        // A rescue takes steps again.
        run.steps.resize(step->step - 1);
        run.steps.push_back(*step);
        channel.report(ProgressEvent{activity, step->step, request.stop_after.value_or(checked_steps)});
      }
      if (const auto* finished = std::get_if<FinishedEvent>(&event)) {
        run.finished = *finished;
        return run;
      }
    }
  }
}

class CheckWriter {
 public:
  void say(const std::string& line) { check.lines.push_back(line); }
  void judge(bool holds, const char* subject, const std::string& figures) {
    check.passed = check.passed && holds;
    say(concat(holds ? "ok    " : "FAIL  ", subject, ": ", figures));
  }

  void judge_sampling(const CheckedRun& run) {
    if (run.previews.empty()) return judge(false, "sampling", "no preview was made");
    const PreviewEvent& first = run.previews.front();
    if (first.text)
      return judge(
          !trim(*first.text).empty(), "sampling",
          concat(first.prompt, " … ",
                 nlohmann::json(*first.text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
    const Image image = load_image(first.path, image_size(first.path));
    const auto [darkest, lightest] = std::ranges::minmax(image.rgb);
    constexpr int least_range = 16;
    judge(lightest - darkest >= least_range, "sampling",
          concat(image.size.width, " × ", image.size.height, " pixels, with levels from ", +darkest, " to ",
                 +lightest));
  }

  void judge_training(const CheckedRun& run) {
    if (!run.finished.trial)
      return judge(false, "training",
                   run.finished.error.empty() ? "the result was not tried out" : run.finished.error);
    const TrialLosses& trial = *run.finished.trial;
    judge(trial.tuned < trial.plain, "training",
          concat("the loss went from ", in_digits(trial.plain), " to ", in_digits(trial.tuned), " in ",
                 checked_steps, " steps, of which ", std::ranges::count(run.steps, true, &StepEvent::skipped),
                 " were skipped. A step took ", in_digits(run.step_seconds(), 3), " s, and the peak was ",
                 readable_bytes(run.steps.back().memory.peak)));
  }

  void compare(const CheckedRun& fast, const CheckedRun& plain) {
    constexpr const char* subject = "the fast path against the plain one";
    if (std::ssize(plain.steps) < compared_steps) return judge(false, subject, plain.finished.error);
    double loss = 0;
    double gradient = 0;
    std::int64_t compared = 0;
    for (const StepEvent& expected : plain.steps) {
      const StepEvent& actual = fast.steps.at(expected.step - 1);
      // The two may meet fp16's limit at different steps, and then no longer train alike.
      if (actual.skipped || expected.skipped) break;
      loss = std::max(loss, std::abs(actual.loss / expected.loss - 1));
      gradient = std::max(gradient, std::abs(actual.gradient_norm / expected.gradient_norm - 1));
      ++compared;
    }
    if (compared == 0) return say(concat("skip  ", subject, ": the first step overflowed"));
    const bool gave_way = std::ranges::any_of(fast.warnings, [](const std::string& warning) {
      return warning.find("plain path is taken") != std::string::npos &&
             warning.find("too little memory") == std::string::npos;
    });
    judge(!gave_way && loss <= most_loss_difference && gradient <= most_gradient_difference, subject,
          concat(gave_way ? "it gave way, as a warning below says. " : "", "over ", compared,
                 " steps, losses differ by ", in_digits(100 * loss, 2), "% (at most ",
                 100 * most_loss_difference, "%) and gradient norms by ", in_digits(100 * gradient, 2),
                 "% (at most ", 100 * most_gradient_difference, "%). A plain step took ",
                 in_digits(plain.step_seconds(), 3), " s"));
  }

  ModelCheck check;
};

// As it was held: its first component is all or most of it.
std::string model_in_words(const ModelSummary& model, const StartedEvent& started) {
  const std::string& network = family_named(model.family).components.front().name;
  std::vector<std::string> parts = {model.title};
  for (const ModuleState& state : started.modules) {
    if (!state.trainable && is_within(state.module, network))
      parts.push_back(concat(in_digits(static_cast<double>(state.parameters) / 1e6),
                             " million parameters in ", state.storage));
  }
  return join(parts, ", ");
}

void keep_previews(const CheckedRun& run, const std::string& path, const fs::path& out) {
  for (const PreviewEvent& preview : out.empty() ? std::vector<PreviewEvent>() : run.previews) {
    const fs::path file = preview.path;
    write_atomically(first_free_path(out / concat(path, "-", preview.step), file.extension().string()),
                     read_file(file));
  }
}

}  // namespace

std::string without_private_names(std::string text, std::vector<std::string> names) {
  // The longest first, since a path holds its file's name.
  std::ranges::sort(names, std::greater(), &std::string::size);
  for (const std::string& name : names) {
    if (name.size() > 2) text = replace_all(text, name, "…");
  }
  // A folder's name may hold nearly anything, so a path runs to a colon or the line's end.
  return std::regex_replace(text, std::regex(R"-((^|[\s("'])(…|~)?/[^\n]*?(?=: |\n|$))-"), "$1…");
}

ModelCheck check_model(const Engine& engine, const ModelCheckRequest& request, Channel& channel) {
  const ModelSummary model = engine.describe(request.model);
  const TemporaryFolder scratch;
  TrainRequest training{checked_project(engine, request, model, scratch.path(), channel.stop_token())};
  Settings& settings = training.project.settings;
  settings.output.name = "fast";
  const CheckedRun fast = run_checked(engine, training, channel);
  if (fast.finished.bad_input) throw InputError(fast.finished.error);
  keep_previews(fast, "fast", request.out);

  CheckWriter writer;
  writer.say("Model: " + model_in_words(model, fast.started));
  if (!fast.started.device.empty())
    writer.say(concat("Plan: ", fast.started.device, ", LibTorch ", fast.started.libtorch, ". ",
                      fast.started.memory_plan));
  writer.judge_sampling(fast);
  writer.judge_training(fast);
  if (fast.started.device == "cpu" || std::ssize(fast.steps) < compared_steps) {
    writer.say(concat("skip  the fast path against the plain one: ",
                      fast.started.device == "cpu" ? "a CPU has only one" : "training failed"));
  } else {
    settings.output.name = "plain";
    settings.train.fast = Fast::off;
    training.stop_after = compared_steps;
    const CheckedRun plain = run_checked(engine, training, channel);
    keep_previews(plain, "plain", request.out);
    writer.compare(fast, plain);
  }
  for (const std::string& warning : fast.warnings) writer.say("warning: " + warning);

  std::vector<std::string> names = {scratch.path().string()};
  std::vector<fs::path> paths = {settings.model.path, settings.model.text_encoder, settings.model.vae,
                                 request.model.path};
  for (const ModelPart& part : model.parts) paths.push_back(part.path);
  for (const fs::path& path : paths)
    names.insert(names.end(), {path.string(), path.has_extension() ? path.filename().string() : ""});
  for (std::string& line : writer.check.lines) line = without_private_names(line, names);
  return writer.check;
}

}  // namespace halftune
