#include "app/cli/command_line.h"
#include "app/cli/follow_job.h"
#include "app/cli/terminal.h"
#include "engine/engine.h"
#include "results/model_check.h"

namespace halftune {
namespace {

int gpu_check_command(const Engine& engine, const ModelCheckRequest& request) {
  if (!request.out.empty()) require_writable_folder(request.out);
  download_with_progress(request.model);
  ModelCheck check;
  const FinishedEvent finished = follow_job(
      [&](Channel& channel) {
        check = naming_flags([&] { return check_model(engine, request, channel); });
        return FinishedEvent();
      },
      Reporting::answer);
  if (finished.status != Outcome::completed) return finished_or_failed(finished);
  const Machine machine = machine_with(request.device);
  print_line("Halftune " HALFTUNE_VERSION);
  print_line(concat("Machine: ", machine.gpu.empty() ? "a CPU" : machine.gpu, ", ",
                    readable_bytes(machine.bytes),
                    machine.driver.empty() ? "" : ", driver " + machine.driver));
  for (const std::string& line : check.lines) print_line(line);
  print_line(!check.passed         ? "FAILED."
             : machine.gpu.empty() ? "Passed on the CPU. No GPU was checked."
                                   : "Passed.");
  return check.passed ? exit_done : exit_failed;
}

}  // namespace

Action add_gpu_check(CLI::App& command) {
  const auto request = std::make_shared<ModelCheckRequest>();
  command.add_option("--model", request->model.path, model_help)->required();
  add_companions(command, request->model);
  add_choice<BasePrecision>(command, "--precision", request->base,
                            "As precision.base; default: the most exact that fits");
  command.add_option("--device", request->device, "auto, cpu, cuda or cuda:N")->capture_default_str();
  command.add_option("--out", request->out, "A folder in which to keep the samples");
  return [request](const Engine& engine) { return gpu_check_command(engine, *request); };
}

}  // namespace halftune
