#pragma once

#include <c10/core/Device.h>

// Each prints its findings and returns whether all held.
namespace halftune {

// The device in each precision, against the CPU in fp32.
bool compare_with_cpu(c10::Device device);

// Overflow, checkpoints and previews on the device.
bool check_training_rules(c10::Device device);

// SDXL at 1024 px on a card, and a small UNet on a CPU.
bool time_training(c10::Device device);

}  // namespace halftune
