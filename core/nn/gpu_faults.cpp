#include "nn/gpu_faults.h"

#include <ATen/ATen.h>
#include <spawn.h>
#include <sys/wait.h>
#include <torch/version.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>

#include "base/hash.h"
#include "device/cuda_loading.h"
#include "device/out_of_memory.h"
#include "nn/launch.h"

namespace halftune {
namespace {

fs::path kernel_record(const char* part, at::Device gpu, const char* ending) {
  Hasher key;
  key.add(part).add(gpu.is_cuda() ? cuda_support().gpus.at(gpu.index()).name : "").add(TORCH_VERSION);
  for (const auto& [name, text] : cuda::sources()) key.add(text);
  return cache_folder() / "kernels" / (key.hex() + ending);
}

// Negative if it did not start, or was killed.
int exit_status_of_trial(at::Device gpu) {
  std::string program = fs::read_symlink("/proc/self/exe").replace_filename("halftune").string();
  std::string flag = kernel_trial_flag;
  std::string device = concat("cuda:", int{gpu.index()});
  const std::array<char*, 4> words = {program.data(), flag.data(), device.data(), nullptr};
  pid_t child = 0;
  if (::posix_spawn(&child, program.c_str(), nullptr, nullptr, words.data(), environ) != 0) return -1;
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return -1;
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace

bool has_faulted(at::Device gpu) {
  try {
    at::ones({1}, at::device(gpu)).item<float>();
    return false;
  } catch (const c10::Error& error) {
    return !shortage_in(error);
  }
}

fs::path fault_record(const char* part, at::Device gpu) { return kernel_record(part, gpu, ".fault"); }

void look_for_faults(at::Device gpu) {
  const fs::path record = kernel_record("", gpu, ".tried");
  std::error_code unwritable;
  if (fs::exists(record, unwritable)) return;
  // Each fault leaves one part fewer to try.
  int status = exit_after_fault;
  while (status == exit_after_fault) status = exit_status_of_trial(gpu);
  if (status != 0) return;
  fs::create_directories(record.parent_path(), unwritable);
  const std::ofstream empty(record);
}

}  // namespace halftune
