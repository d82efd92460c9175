#include "app/cli/commands.h"
#include "app/cli/follow_job.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/error.h"
#include "history/queue.h"
#include "project/paths.h"
#include "run/ollama_command.h"

namespace halftune {
namespace {

FinishedEvent train_as_first(const Engine& engine, const TrainArguments& arguments, const RankInfo& place,
                             const std::string& resume_hint) {
  Followers followers;
  const auto make_request = [&] {
    if (arguments.job != 0) return Queue().request(arguments.job);
    TrainRequest request{arguments.project.load(), arguments.resume, arguments.stop_after, place};
    if (must_start_others(place)) request.place.meeting_file = followers.start(arguments);
    return request;
  };
  return follow_training(engine, make_request, arguments.json, resume_hint, &followers, arguments.job);
}

int train_in_place(const Engine& engine, const TrainArguments& arguments, const std::string& resume_hint) {
  const RankInfo place = arguments.job != 0 ? RankInfo{} : rank_info(arguments);
  return exit_status(place.rank == 0 ? train_as_first(engine, arguments, place, resume_hint)
                                     : train_as_follower(engine, arguments, place));
}

}  // namespace

void require_extension(const fs::path& out, const std::string& extension) {
  if (ascii_lower(out.extension().string()) != extension) {
    throw InputError("--out: ", out.string(), " must end in ", extension, ".");
  }
}

InputError with_flag_names(const InputError& error) {
  const std::string message = error.what();
  for (const std::string name : {"text_encoder", "vae", "training_adapter"}) {
    if (message.find(concat("et model.", name, " ")) != std::string::npos)
      return InputError(message, " Here, that key is --", replace_all(name, "_", "-"), ".");
  }
  return error;
}

int train_command(const Engine& engine, const TrainArguments& arguments) {
  return train_in_place(engine, arguments, "Run it again with --resume.");
}

int sample_command(const Engine& engine, SampleArguments arguments) {
  SampleRequest& request = arguments.request;
  request.model = model_arguments(request.model);
  download_with_progress(request.model);
  const bool text = engine.medium({.model = request.model}) == Medium::text;
  for (const std::string& flag : text ? arguments.image_flags : arguments.text_flags) {
    print_warning(concat(flag, " has no effect on this model."));
  }
  if (!text && request.out.empty()) request.out = first_free_path("sample", ".png");
  if (!request.out.empty()) require_extension(request.out, text ? ".txt" : ".png");
  const auto job = [&](Channel& channel) {
    naming_flags([&] { engine.sample(request, channel); });
    return FinishedEvent{.exported = request.out};
  };
  return finished_or_failed(follow_job(job, text ? Reporting::answer : Reporting::console));
}

int merge_command(const Engine& engine, MergeRequest request) {
  request.model = model_arguments(request.model);
  fs::path modelfile;
  const auto job = [&](Channel& channel) {
    naming_flags([&] { modelfile = engine.merge(request, channel); });
    return FinishedEvent{.exported = request.out};
  };
  const int status = finished_or_failed(follow_job(job, Reporting::console));
  if (!modelfile.empty())
    print_result("To add it to Ollama: " + ollama_command(request.out, short_path(modelfile)));
  return status;
}

int export_command(const Engine& engine, const ExportArguments& arguments) {
  ExportRequest request{arguments.project.load(), arguments.step, arguments.out};
  request.warn = [](const std::string& message) { print_warning(message); };
  Settings& settings = request.project.settings;
  if (arguments.format) settings.output.format = arguments.format;
  print_result(engine.export_adapter(request).string());
  return exit_done;
}

int demo_command(const Engine& engine, TrainArguments arguments, Medium medium, const std::string& example) {
  fs::path& folder = arguments.project.path;
  const bool named = !folder.empty();
  if (!named) folder = first_free_path("halftune-demo");
  const std::string resume_hint =
      named ? "Run the same command to resume."
            : concat("Add ", path_to_type(folder), " to the same command to resume.");
  const bool copied_before = fs::exists(folder / project_file_name);
  copy_demo(folder, medium);
  if (!example.empty()) folder /= example + ".toml";
  arguments.resume = copied_before;
  return train_in_place(engine, arguments, resume_hint);
}

}  // namespace halftune
