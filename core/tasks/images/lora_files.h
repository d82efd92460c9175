#pragma once

#include "families/stored_model.h"

// Files of LoRAs, read for one image model. All these throw InputError.
namespace halftune {

// Refuses a file with any module that does not fit the model.
Adapter load_adapter(const fs::path& path, const StoredImageModel& model, at::Device device);

// Refuses modules outside the denoiser, which that setting cannot take.
void require_only_denoiser(const fs::path& path, const AdapterModules& modules, const StoredImageModel& model,
                           std::string_view key);

// That of model.training_adapter, on the host, or an empty one. Refuses a model that training would ruin
// without one, unless the setting says that none is meant.
FrozenAdapter load_training_adapter(const ModelSettings& settings, const StoredImageModel& model);

}  // namespace halftune
