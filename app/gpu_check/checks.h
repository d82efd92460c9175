#pragma once

#include <c10/core/Device.h>

// Each prints its findings and returns whether all held.
namespace halftune {

// The device in each precision, against the CPU in fp32.
bool compare_with_cpu(c10::Device device);

// Overflow, checkpoints and previews on the device.
bool check_training_rules(c10::Device device);

// SDXL and Llama 3 8B on a card, and small models on a CPU.
bool time_training(c10::Device device);

}  // namespace halftune
