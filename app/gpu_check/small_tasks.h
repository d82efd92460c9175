#pragma once

#include <unistd.h>

#include "app/gpu_check/findings.h"
#include "app/gpu_check/random_image_task.h"
#include "app/gpu_check/random_text_task.h"

namespace halftune {

// One of each kind. The first and the last have every kind of layer between them.
inline std::vector<TaskSpec> small_tasks(const Findings& findings) {
  const auto images = [&](const char* name, ImageMethod method) {
    return image_task(name, method, small_unet_config(), findings.takes_full_sizes() ? 32 : 8);
  };
  return {images("LoRA with text encoder", ImageMethod::lora_with_text_encoder),
          images("ControlNet", ImageMethod::controlnet), images("embedding", ImageMethod::embedding),
          images("full", ImageMethod::full),
          text_task("text", small_language_config(), {1, 30, findings.takes_full_sizes() ? 131 : 71}, 0.1)};
}

inline Setup with_every_saver(at::Device device, Precision precision) {
  return {
      device, precision, Quantisation::nf4, {.recomputed = BlockSet::all(), .offloaded = BlockSet::all()}};
}

struct ScratchFolder {
  ScratchFolder() { fs::create_directories(path); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  const fs::path path = fs::temp_directory_path() / concat("halftune-gpu-check-", ::getpid());
};

}  // namespace halftune
