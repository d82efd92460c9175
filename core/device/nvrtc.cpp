#include "device/nvrtc.h"

#include <c10/util/ScopeExit.h>

#include <array>
#include <vector>

#include "base/error.h"
#include "base/hash.h"
#include "device/cuda_loading.h"
#include "device/nvidia_library.h"

namespace halftune {
namespace {

const NvidiaLibrary& nvrtc() {
  static const NvidiaLibrary library(nvrtc_library().c_str());
  if (!library.is_present()) throw RunError("this LibTorch came without NVRTC");
  return library;
}

std::string output_of(void* program, const char* size_function, const char* function) {
  std::size_t size = 0;
  nvrtc().call(size_function, program, &size);
  std::string output(size, '\0');
  if (size > 0) nvrtc().call(function, program, output.data());
  return output;
}

}  // namespace

std::string compile_cuda(const CudaSources& sources, const std::string& file, int capability) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : sources) {
    if (name == file) continue;
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  void* program = nullptr;
  int error = nvrtc().call("nvrtcCreateProgram", &program, sources.at(file).c_str(), file.c_str(),
                           static_cast<int>(names.size()), texts.data(), names.data());
  const auto destroy = c10::make_scope_exit([&] { nvrtc().call("nvrtcDestroyProgram", &program); });
  const std::string architecture = concat("--gpu-architecture=sm_", capability);
  const std::array options = {architecture.c_str(), "--std=c++20", "--device-as-default-execution-space",
                              "-DHALFTUNE_DEVICE_CODE"};
  if (error == 0)
    error = nvrtc().call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
  if (error == 0) return output_of(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN");
  const std::string log = output_of(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog");
  const std::vector<std::string> lines = split(log, '\n');
  const auto complaint =
      std::ranges::find_if(lines, [](const std::string& line) { return line.find("error") != line.npos; });
  throw RunError("NVRTC does not compile ", file, ": ",
                 complaint == lines.end() ? concat("error ", error) : *complaint);
}

std::string cached_cuda(const CudaSources& sources, const std::string& file, int capability) {
  int major = 0;
  int minor = 0;
  nvrtc().call("nvrtcVersion", &major, &minor);
  Hasher origin;
  origin.add(concat(major, ".", minor));
  for (const auto& [name, text] : sources) origin.add(name).add(text);
  // The checksum covers the origin too, so that a new version's file replaces the old one's.
  const auto checksum = [&](std::string_view code) { return Hasher().add(origin.hex()).add(code).hex(); };
  const fs::path path =
      cache_folder() / "kernels" / concat(fs::path(file).stem().string(), ".sm_", capability);
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored)) {
    const std::string stored = read_file(path);
    std::string code = stored.substr(stored.find('\n') + 1);
    if (stored.starts_with(checksum(code))) return code;
  }
  std::string code = compile_cuda(sources, file, capability);
  try {
    fs::create_directories(path.parent_path());
    write_atomically(path, concat(checksum(code), "\n", code), Sync::no);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it is compiled again next time
  }
  return code;
}

}  // namespace halftune
