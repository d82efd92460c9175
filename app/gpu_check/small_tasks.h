#pragma once

#include <unistd.h>

#include "app/gpu_check/findings.h"
#include "app/gpu_check/random_task.h"

namespace halftune {

// Each task of each family's small model. Those that adapt all have every kind of layer between them.
inline std::vector<TaskSpec> small_tasks(const Findings& findings) {
  const bool full = findings.takes_full_sizes();
  std::vector<TaskSpec> specs;
  for (const RandomModel& model : random_models(/*full_size=*/false)) {
    const auto sizes = model.images ? std::vector<std::int64_t>{full ? 32 : 8}
                                    : std::vector<std::int64_t>{1, 30, full ? 131 : 71};
    for (const TaskKind task : family_named(model.family).tasks) {
      TaskSpec spec{concat(model.name, ", ", name_of(task)), model, sizes, task, task == TaskKind::lora};
      if (task == TaskKind::dpo) {
        // Its loss is the same for every family.
        if (std::ranges::count(specs, task, &TaskSpec::method) > 0) continue;
        spec.sizes = {9, 9, 20, 21};
      }
      // Without a real GPU, the first image model and the first language model must do.
      const auto is_alike = [&](const TaskSpec& other) {
        return other.method == task && !other.model.images == !model.images;
      };
      if (task == TaskKind::full && !full && std::ranges::any_of(specs, is_alike)) continue;
      specs.push_back(std::move(spec));
    }
  }
  return specs;
}

// A LoRA on the first small image model, at latents of that side.
inline TaskSpec small_lora(std::int64_t side) {
  return {"", random_models(/*full_size=*/false).front(), {side}};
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
