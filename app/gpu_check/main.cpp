#include <algorithm>
#include <array>
#include <iostream>

#include "app/gpu_check/checks.h"
#include "base/error.h"
#include "nn/device.h"

// halftune-gpu-check [auto | cpu | cuda | cuda:N]
int main(int argc, char** argv) {
  using namespace halftune;
  bool passed = false;
  try {
    start_tensor_runtime();
    with_plain_errors([&] {
      const std::string name = argc > 1 ? argv[1] : "auto";
      // A card that cannot be used is a failure, not a reason to check the CPU.
      const c10::Device device = choose_device(device_warning(name) ? "cuda" : name);
      std::cout << "Checking " << device << ", with " << readable_bytes(memory_use(device).total) << '\n';
      const std::array results = {compare_with_cpu(device), check_training_rules(device),
                                  time_training(device)};
      passed = std::ranges::count(results, false) == 0;
      std::cout << (passed ? "Passed" : "FAILED")
                << (device.is_cpu() ? " on the CPU. No card was checked.\n" : ".\n");
    });
  } catch (const InputError& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
  }
  return passed ? 0 : 1;
}
