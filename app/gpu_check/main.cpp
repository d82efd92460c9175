#include <ATen/Context.h>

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
      const c10::Device device = choose_device(argc > 1 ? argv[1] : "auto");
      std::cout << "Checking " << device << ", with " << readable_bytes(memory_use(device).total) << '\n';
      // cuDNN would otherwise round fp32 operands to ten bits.
      at::globalContext().setAllowTF32CuDNN(false);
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
