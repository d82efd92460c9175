#include "app/cli/commands.h"
#include "app/cli/follow_job.h"
#include "app/cli/terminal.h"
#include "base/error.h"
#include "project/paths.h"

namespace halftune {
namespace {

void require_extension(const fs::path& out, const std::string& extension) {
  if (ascii_lower(out.extension().string()) != extension) {
    throw InputError("--out: ", out.string(), " must end in ", extension, ".");
  }
}

}  // namespace

int train_command(const Engine& engine, const TrainArguments& arguments) {
  const auto request = [&] {
    return TrainRequest{arguments.project.load(), arguments.resume, arguments.stop_after};
  };
  return exit_status(follow_training(engine, request, arguments.json, "Add --resume to go on."));
}

int sample_command(const Engine& engine, SampleRequest request) {
  if (request.out.empty()) request.out = first_free_path("sample", ".png");
  require_extension(request.out, ".png");
  request.model.path = model_argument(request.model.path);
  request.model.vae = model_argument(request.model.vae);
  const auto job = [&](Channel& channel) {
    engine.sample(request, channel);
    return FinishedEvent{.exported = request.out};
  };
  const FinishedEvent finished = follow_job(job, /*json=*/false);
  return finished.status == Outcome::stopped ? exit_failed : exit_status(finished);
}

int export_command(const Engine& engine, const ExportArguments& arguments) {
  ExportRequest request{arguments.project.load(), arguments.step, arguments.out};
  Settings& settings = request.project.settings;
  if (arguments.format) settings.output.format = arguments.format;
  if (!request.out.empty()) require_extension(request.out, ".safetensors");
  print_line(engine.export_adapter(request).string());
  return exit_done;
}

int demo_command(const Engine& engine, TrainArguments arguments) {
  fs::path& folder = arguments.project.path;
  if (folder.empty()) folder = first_free_path("halftune-demo");
  arguments.resume = fs::exists(folder / project_file_name);
  copy_demo(folder);
  return train_command(engine, arguments);
}

}  // namespace halftune
