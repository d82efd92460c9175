#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <iostream>

#include "app/gpu_check/checks.h"
#include "app/gpu_check/measurement.h"
#include "base/error.h"
#include "device/cuda_loading.h"
#include "device/device.h"

namespace halftune {
namespace {

constexpr int bad_input_status = 2;

struct Part {
  std::string_view name;
  void (*run)(Findings&);
};

constexpr auto all_parts = std::to_array<Part>({{"tasks", check_tasks},
                                                {"savers", check_savers},
                                                {"attention", check_attention},
                                                {"fast", check_fast_path},
                                                {"rules", check_training_rules},
                                                {"fit", check_fits},
                                                {"speed", time_training}});

// A GPU that cannot be used is a failure, not a reason to check the CPU.
c10::Device device_to_check(const std::string& name) {
  start_tensor_runtime();
  require_capable_gpu(name);
  return choose_device(device_warning(name) ? "cuda" : name);
}

int status_of(const std::function<bool()>& work) {
  try {
    bool passed = false;
    with_plain_errors([&] { passed = work(); });
    return passed ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return dynamic_cast<const InputError*>(&error) != nullptr ? bad_input_status : 1;
  }
}

bool run_part(const Part& part, const std::string& device_name) {
  const auto start = std::chrono::steady_clock::now();
  Findings findings(device_to_check(device_name));
  const c10::Device device = findings.device;
  std::cout << "== " << part.name << ", on " << device << " ("
            << (device.is_cuda() ? cuda_support().gpus.at(device.index()).name + ", " : "")
            << readable_bytes(memory_use(device).total) << ")\n";
  part.run(findings);
  std::cout << "      took " << (std::chrono::steady_clock::now() - start) / std::chrono::seconds(1)
            << " s\n";
  return findings.passed();
}

// A crash, or one of CUDA's errors that last as long as the process, then spares the other parts.
int run_in_own_process(const Part& part, const std::string& device_name) {
  const pid_t child = ::fork();
  if (child == 0) std::exit(status_of([&] { return run_part(part, device_name); }));
  int status = 0;
  if (child < 0 || ::waitpid(child, &status, 0) < 0)
    throw RunError("no process starts: ", std::strerror(errno));
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  std::cout << "FAIL  " << part.name << " ended early: " << ::strsignal(WTERMSIG(status)) << '\n'
            << std::flush;
  return 1;
}

bool run_check(const std::vector<std::string>& arguments) {
  std::string device_name = "auto";
  if (arguments.size() == 2 && arguments.front() == "measure") {
    const c10::Device device = device_to_check("auto");
    if (device.is_cpu()) throw InputError("There is no GPU to measure.");
    std::cout << measurement(nlohmann::json::parse(arguments.back()), device) << '\n';
    return true;
  }
  std::vector<Part> parts;
  for (const std::string& argument : arguments) {
    if (const auto* part = std::ranges::find(all_parts, argument, &Part::name); part != all_parts.end()) {
      parts.push_back(*part);
    } else if (argument == "auto" || argument == "cpu" || argument.starts_with("cuda")) {
      device_name = argument;
    } else {
      std::array<std::string_view, all_parts.size()> names;
      std::ranges::transform(all_parts, names.begin(), &Part::name);
      throw InputError(argument, " is neither a device (auto, cpu, cuda, cuda:N) nor a part (",
                       join(names, ", "), ").");
    }
  }
  if (parts.empty()) parts.assign(all_parts.begin(), all_parts.end());
  std::vector<std::string_view> failed;
  for (const Part& part : parts) {
    const int status = run_in_own_process(part, device_name);
    if (status == bad_input_status) std::exit(status);
    if (status != 0) failed.push_back(part.name);
  }
  // Not earlier, since a process that has started CUDA cannot fork.
  const bool on_cpu = device_to_check(device_name).is_cpu();
  std::cout << (failed.empty() ? "Passed" : "FAILED in " + join(failed, ", "))
            << (on_cpu ? " on the CPU. No GPU was checked.\n" : ".\n");
  return failed.empty();
}

}  // namespace
}  // namespace halftune

// halftune-gpu-check [DEVICE] [PART...], or for the benchmark, halftune-gpu-check measure JSON
int main(int argc, char** argv) {
  return halftune::status_of([&] { return halftune::run_check({argv + 1, argv + argc}); });
}
