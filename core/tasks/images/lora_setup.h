#pragma once

#include "adapters/adapter.h"
#include "tasks/images/model_loader.h"

// Which layers get an adapter, and what it starts as.
namespace halftune {

// The modules of a LoRA file. Throws InputError unless all fit the model.
Adapter load_adapter(const fs::path& path, const DiffusionModel& model, const ModelInventory& inventory,
                     at::Device device);

// The modules of adapter.init_from with their own rank and alpha, and a new one for each other target.
// Throws InputError for a pattern that matches nothing.
Adapter make_adapter(const Settings& settings, const DiffusionModel& model, const ModelInventory& inventory,
                     at::Device device);

}  // namespace halftune
