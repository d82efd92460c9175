#include <cstdio>
#include <cstdlib>
#include <string>

// Stands in for libcuda.so.1 and libnvidia-ml.so.1, as far as they describe a machine. MOCK_GPUS holds a
// three-digit compute capability for each GPU, and the other variables are named where they are read.
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}
int number(const std::string& text) { return text.empty() ? 0 : std::stoi(text); }
int capability(int gpu) { return number(variable("MOCK_GPUS").substr(3 * static_cast<std::size_t>(gpu), 3)); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned /*flags*/) { return number(variable("MOCK_START_ERROR")); }

int cuGetErrorString(int /*error*/, const char** text) {
  *text = "mock trouble";
  return 0;
}

int cuDriverGetVersion(int* version) {
  *version = number(variable("MOCK_CUDA_VERSION"));
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = static_cast<int>(variable("MOCK_GPUS").size() / 3);
  return 0;
}

int cuDeviceGet(int* gpu, int ordinal) {
  *gpu = ordinal;
  return 0;
}

int cuDeviceGetName(char* name, int length, int gpu) {
  std::snprintf(name, length, "Mock %d", capability(gpu));
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int gpu) {
  *value = attribute == 75 ? capability(gpu) / 10 : attribute == 76 ? capability(gpu) % 10 : 1;
  return 0;
}

int nvmlInit_v2() { return variable("MOCK_RELEASE").empty() ? 9 : 0; }
int nvmlShutdown() { return 0; }

int nvmlSystemGetDriverVersion(char* release, unsigned length) {
  std::snprintf(release, length, "%s", variable("MOCK_RELEASE").c_str());
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
